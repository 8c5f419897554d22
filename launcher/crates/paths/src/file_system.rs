//! How some file systems differ from a local disk.

use std::os::fd::BorrowedFd;
use std::path::Path;

#[derive(Default)]
pub struct Quirks {
    /// It may not keep a file's mode.
    pub loses_modes: bool,
    /// Another machine can change it, and no watch tells of that.
    pub is_remote: bool,
}

pub fn at(path: &Path) -> Quirks {
    rustix::fs::statfs(path).map(quirks).unwrap_or_default()
}

pub fn of(file: BorrowedFd) -> Quirks {
    rustix::fs::fstatfs(file).map(quirks).unwrap_or_default()
}

#[cfg(target_os = "linux")]
fn quirks(found: rustix::fs::StatFs) -> Quirks {
    // As linux/magic.h numbers them. WSL's Windows drives are 9p.
    const FAT_EXFAT_NTFS: [u32; 4] = [0x4d44, 0x2011_bab0, 0x5346_544e, 0x7366_746e];
    const CIFS_SMB2_9P_FUSE: [u32; 4] = [0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x6573_5546];
    const NFS: u32 = 0x6969;
    let kind = found.f_type as u32;
    let is_foreign = CIFS_SMB2_9P_FUSE.contains(&kind);
    Quirks {
        loses_modes: is_foreign || FAT_EXFAT_NTFS.contains(&kind),
        is_remote: is_foreign || kind == NFS,
    }
}

#[cfg(not(target_os = "linux"))]
fn quirks(_: rustix::fs::StatFs) -> Quirks {
    Quirks::default()
}
