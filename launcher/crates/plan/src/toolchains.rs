//! Making the programs on `PATH` work: their folders, and what those need beside them.

use std::path::Path;

use blackwall_paths::{End, ResolvedPath, walk};
use blackwall_policy::{DEFAULTS, Origin};

use super::Planner;
use super::agent::package_of;

const TOOLCHAIN: Origin = Origin::Default("a toolchain on PATH");
/// How many names of a folder on `PATH` are looked at for links.
const LINK_BUDGET: usize = 300;

impl Planner<'_> {
    pub(super) fn grant_toolchains(&mut self) {
        let home = &self.host.home.real;
        for folder in self.host.search_path().filter(|folder| !self.host.is_on_windows(folder)) {
            let route = ResolvedPath::of(&folder);
            let known = self.plan.view.shows(&route.real);
            self.offer(&route, TOOLCHAIN);
            if route.end != End::Folder || known || !self.plan.view.shows(&route.real) {
                continue;
            }
            self.offer_beside(&route.real);
            // A toolchain keeps its parts beside each other, also when that is not in this HOME.
            for (on_path, parts) in
                DEFAULTS.toolchains.iter().filter(|(on_path, _)| folder.ends_with(on_path))
            {
                let base = folder.ancestors().nth(on_path.iter().count()).unwrap_or(home);
                parts
                    .iter()
                    .for_each(|part| self.offer(&ResolvedPath::of(&base.join(part)), TOOLCHAIN));
            }
            self.offer_linked_programs(&route.real);
        }
    }

    /// Offers the rest of the installation that a `bin` folder belongs to.
    fn offer_beside(&mut self, bin: &Path) {
        let prefix =
            bin.parent().filter(|prefix| bin.ends_with("bin") && *prefix != self.host.home.real);
        let Some(prefix) = prefix else { return };
        let marked = DEFAULTS.prefixes.iter().filter(|(marker, _)| prefix.join(marker).is_dir());
        for name in DEFAULTS.beside_bin.iter().chain(marked.flat_map(|(_, names)| names)) {
            self.offer(&ResolvedPath::under(prefix, name), TOOLCHAIN);
        }
    }

    /// Installers put a link on `PATH`, and the program elsewhere.
    fn offer_linked_programs(&mut self, folder: &Path) {
        let mut routes = Vec::new();
        walk(folder, LINK_BUDGET, |_, name, kind| {
            routes.extend(kind.is_symlink().then(|| ResolvedPath::under(folder, name.as_ref())));
            false
        });
        for route in routes {
            let runs = || rustix::fs::access(&route.real, rustix::fs::Access::EXEC_OK).is_ok();
            if route.end != End::File || self.plan.view.shows(&route.real) {
                self.show_links(&route, &TOOLCHAIN);
            } else if runs() && self.check_links(&route).is_ok() {
                self.offer(&ResolvedPath::of(package_of(&route.real)), TOOLCHAIN);
                self.offer(&route, TOOLCHAIN);
                route.real.parent().into_iter().for_each(|bin| self.offer_beside(bin));
            }
        }
    }
}
