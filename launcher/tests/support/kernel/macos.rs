//! A Mac cannot seal a test's network, so a test that needs that is ignored, and fails if forced.

const WHY: &str = "this test needs Linux's namespaces";

pub fn leave() {
    panic!("{WHY}");
}

pub fn route_home(_network: std::net::IpAddr, _prefix: u8) {
    panic!("{WHY}");
}

pub fn mount(_source: Option<&std::path::Path>, _path: &str) {
    panic!("{WHY}");
}

pub fn kill_launcher(launcher: &mut std::process::Child) {
    launcher.kill().unwrap();
}
