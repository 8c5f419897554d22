//! Mounts made through descriptors, so that no path is looked up twice.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

pub use rustix::mount::MountAttrFlags as Attributes;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MoveMountFlags, OpenTreeFlags};

use crate::check;

/// Makes a new file system, not yet attached anywhere. An option with no value is a flag.
pub fn create(kind: &str, options: &[(&str, &str)], attributes: Attributes) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", kind)?;
    for (key, value) in options {
        match *value {
            "" => mount::fsconfig_set_flag(&context, *key)?,
            _ => mount::fsconfig_set_string(&context, *key, *value)?,
        }
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// Copies the tree of mounts at `source`, and adds `attributes` to each mount of the copy.
pub fn copy(source: impl AsFd, attributes: Attributes) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(source, "", flags)?;
    add_attributes(&tree, attributes, libc::AT_RECURSIVE)?;
    Ok(tree)
}

/// Puts `tree` on top of `target`.
pub fn attach(tree: impl AsFd, target: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", target, "", flags)?)
}

/// Makes one mount read-only, and leaves those below it as they are.
pub fn make_read_only(mount: impl AsFd) -> io::Result<()> {
    add_attributes(mount, Attributes::MOUNT_ATTR_RDONLY, 0)
}

/// Makes a mount read-only, and every mount below it.
pub fn make_tree_read_only(mount: impl AsFd) -> io::Result<()> {
    add_attributes(mount, Attributes::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE)
}

/// Stops mounts from spreading between this mount namespace and any other.
pub fn stop_propagation() -> io::Result<()> {
    use mount::MountPropagationFlags as Flags;
    Ok(mount::mount_change("/", Flags::PRIVATE | Flags::REC)?)
}

fn add_attributes(mount: impl AsFd, attributes: Attributes, flags: i32) -> io::Result<()> {
    // The kernel's `struct mount_attr`: set, clear, propagation, user namespace.
    let change: [u64; 4] = [attributes.bits().into(), 0, 0, 0];
    let fd = mount.as_fd().as_raw_fd();
    // SAFETY: the path is a C string, and `change` is readable for the size that is passed.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | flags,
            change.as_ptr(),
            size_of_val(&change),
        )
    })
    .map(drop)
}
