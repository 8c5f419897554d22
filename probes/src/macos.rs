//! Steps that only macOS has.

use std::ffi::CString;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{CWD, CloneFlags};

use crate::Action;

/// `None` for a step that is another system's.
pub fn perform(action: &Action) -> Option<Result<Vec<u8>>> {
    match action {
        Action::Clone { path, to } => Some(clone(path, to)),
        Action::LookUpService { name } => Some(look_up_service(name)),
        _ => None,
    }
}

fn clone(path: &Path, to: &Path) -> Result<Vec<u8>> {
    rustix::fs::fclonefileat(File::open(path)?, CWD, to, CloneFlags::empty())?;
    Ok(Vec::new())
}

fn look_up_service(name: &str) -> Result<Vec<u8>> {
    blackwall_sys::probing::look_up_service(&CString::new(name)?)?;
    Ok(b"the service is in reach".into())
}
