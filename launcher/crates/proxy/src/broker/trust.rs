//! Lists of certificates: for programs inside, and for verifying the real servers.

use std::path::{Path, PathBuf};

use blackwall_paths::files::read_real;
use blackwall_plan::credentials::TrustFile;
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Authority;

const FILE_LIMIT: u64 = 16 << 20;

/// Whatever else the file holds, such as a key, is left out.
fn certificates_in(file: &Path) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&read_real(file, FILE_LIMIT).unwrap_or_default())
        .flatten()
        .collect()
}

/// Those in the files and folders at these real paths.
pub fn roots(paths: &[PathBuf]) -> Vec<CertificateDer<'static>> {
    let one = |path: &PathBuf| match path.is_dir() {
        true => rustls_native_certs::load_certs_from_paths(None, Some(path)).certs,
        false => certificates_in(path),
    };
    paths.iter().flat_map(one).collect()
}

impl Authority {
    pub fn fill(&self, file: &TrustFile) -> Vec<u8> {
        let all: Vec<_> =
            roots(&file.sources).into_iter().chain([self.certificate().clone()]).collect();
        if file.is_for_java {
            return java_key_store(&all);
        }
        let blocks: Vec<_> = all.iter().map(|it| Pem::new("CERTIFICATE", it.as_ref())).collect();
        pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF)).into()
    }
}

/// A JKS file. It has no password, and so needs no digest at its end.
fn java_key_store(certificates: &[CertificateDer]) -> Vec<u8> {
    let (number, text) = (
        |it: usize| (it as u32).to_be_bytes(),
        |it: &str| [&(it.len() as u16).to_be_bytes(), it.as_bytes()].concat(),
    );
    let (magic, version, trusted_certificate, no_date) =
        (number(0xfeed_feed), number(2), number(2), [0; 8]);
    let mut store = [magic, version, number(certificates.len())].concat();
    for (index, it) in certificates.iter().enumerate() {
        store.extend(
            [
                &trusted_certificate[..],
                &text(&index.to_string()),
                &no_date,
                &text("X.509"),
                &number(it.len()),
                it,
            ]
            .concat(),
        );
    }
    store
}
