//! The run's own certificate authority. It lives only in memory, and can vouch only for the brokered hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use blackwall_policy::Destination;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;

const DAY: Duration = Duration::from_secs(86_400);

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<BTreeMap<Destination, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new(hosts: impl Iterator<Item = Destination>) -> Result<Self> {
        let hosts: BTreeSet<_> = hosts.flat_map(|it| names_of(&it)).collect();
        let subnet = |address: IpAddr, bits| {
            GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits))
        };
        let one = |host: &Destination| match host {
            Destination::Name(name) => GeneralSubtree::DnsName(name.clone()),
            Destination::Address(address) => {
                subnet(*address, if address.is_ipv4() { 32 } else { 128 })
            }
        };
        // A kind of name of which none is permitted would be free.
        let mut permitted: Vec<_> = hosts.iter().map(one).collect();
        let has_addresses = hosts.iter().any(|it| matches!(it, Destination::Address(_)));
        if !hosts.iter().any(|it| matches!(it, Destination::Name(_))) {
            permitted.push(GeneralSubtree::DnsName("invalid".into()));
        }
        let every_address = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        let excluded = every_address.into_iter().filter(|_| !has_addresses).map(|it| subnet(it, 0));

        let mut own = parameters(Vec::new(), "Blackwall for one run")?;
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        own.name_constraints = Some(NameConstraints {
            permitted_subtrees: permitted,
            excluded_subtrees: excluded.collect(),
        });
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(own, new_key()?)?,
            servers: Mutex::default(),
        })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// With which the broker poses as `host`.
    pub(super) fn server(&self, host: &Destination) -> Result<Arc<ServerConfig>> {
        let mut servers = self.servers.lock().expect("no holder panics");
        if let Some(known) = servers.get(host) {
            return Ok(known.clone());
        }
        let names = names_of(host).into_iter().map(|it| it.to_string().replace(['[', ']'], ""));
        let (mut leaf, key) =
            (parameters(names.collect(), "Blackwall in the place of a server")?, new_key()?);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python insists on it.
        leaf.use_authority_key_identifier_extension = true;
        let chain = vec![leaf.signed_by(&key, &self.issuer)?.into()];
        #[expect(deprecated, reason = "the provider that replaces it needs CMake to build")]
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let mut config = builder.with_single_cert(chain, key.into())?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(servers.entry(host.clone()).or_insert(Arc::new(config)).clone())
    }
}

/// This curve is many times quicker than rcgen's default, and each launch with a token waits for it.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn names_of(host: &Destination) -> Vec<Destination> {
    let addresses =
        [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].map(Destination::Address);
    match host.is_localhost() {
        true => addresses.into_iter().chain([Destination::Name("localhost".into())]).collect(),
        false => vec![host.clone()],
    }
}

fn parameters(names: Vec<String>, title: &str) -> Result<CertificateParams> {
    let (mut parameters, now) = (CertificateParams::new(names)?, std::time::SystemTime::now());
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, title);
    (parameters.not_before, parameters.not_after) = ((now - DAY).into(), (now + 365 * DAY).into());
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a client that trusts the authority for `lent` believes a certificate that it makes for `posed`.
    async fn is_believed(lent: &str, posed: &str) -> bool {
        let host = |name| Destination::of_url(&format!("https://{name}")).unwrap().0;
        let authority = Authority::new([host(lent)].into_iter()).unwrap();
        let roots = vec![authority.certificate().clone()];
        let (near, far) = tokio::io::duplex(1 << 16);
        let server = tokio_rustls::TlsAcceptor::from(authority.server(&host(posed)).unwrap());
        let client = tokio_rustls::TlsConnector::from(crate::origin_tls::trusting(roots));
        let name = posed.to_owned().try_into().unwrap();
        tokio::join!(client.connect(name, near), server.accept(far)).0.is_ok()
    }

    #[tokio::test]
    async fn it_can_vouch_only_for_the_brokered_hosts() {
        let hosts = ["a.example", "b.example", "192.0.2.1", "192.0.2.2"];
        for lent in hosts {
            for posed in hosts {
                assert_eq!(is_believed(lent, posed).await, lent == posed, "{lent} as {posed}");
            }
        }
    }
}
