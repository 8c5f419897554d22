//! docs/published-failures.md says which scenario covers what, so it must name real ones.

use blackwall_scenarios::Catalogue;

#[test]
fn every_id_on_the_page_is_a_scenario() {
    let catalogue = Catalogue::built_in().unwrap();
    let is_family = |name: &str| catalogue.all().iter().any(|it| it.family() == name);
    let quoted = include_str!("../../docs/published-failures.md").split('`').skip(1).step_by(2);
    let ids: Vec<_> =
        quoted.filter(|it| it.split_once('.').is_some_and(|(name, _)| is_family(name))).collect();
    assert!(ids.contains(&"network.empty-allowlist"), "the page's ids were not found");
    for id in ids {
        assert!(catalogue.named(id).is_ok(), "{id} is no scenario");
    }
}
