//! What an audit was asked to test, and how much of that it did test.

use serde::{Deserialize, Serialize};

use crate::{Gap, Report};

/// The family that `--no-live` and other sandboxes leave out.
const LIVE: &str = "live";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// The filters that chose the scenarios.
    pub filters: Vec<String>,
    /// The families that were chosen whole. The audit cannot hold while one of them is untested.
    pub required: Vec<String>,
    pub excuses: Vec<Excuse>,
}

/// Why a required guarantee may go untested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excuse {
    pub family: String,
    /// The stated limit, or the acceptance in the user's config.
    pub by: String,
}

impl Report {
    /// The families of which no scenario came to a result.
    pub(crate) fn untested(&self) -> Vec<&str> {
        let families = self.guarantees.iter().map(|guarantee| guarantee.family.as_str());
        families.filter(|family| self.exploration.is_none() && !self.has_result(family)).collect()
    }

    fn has_result(&self, family: &str) -> bool {
        self.of_family(family).iter().any(|it| it.verdict.is_result() || it.is_prompted())
    }

    /// The required families that went untested, wholly or for want of a stand-in, with no excuse.
    pub fn unexcused(&self) -> Vec<&str> {
        let Some(scope) = self.scope.as_ref().filter(|_| self.exploration.is_none()) else {
            return Vec::new();
        };
        let lacks_stand_in =
            |family| self.of_family(family).iter().any(|it| it.gap == Some(Gap::NoStandIn));
        let required = scope.required.iter().map(String::as_str);
        required
            .filter(|family| !self.has_result(family) || lacks_stand_in(family))
            .filter(|family| scope.excuses.iter().all(|excuse| excuse.family != *family))
            .collect()
    }

    pub(crate) fn excuses(&self) -> &[Excuse] {
        self.scope.as_ref().map_or(&[], |scope| &scope.excuses)
    }

    pub(crate) fn filters(&self) -> &[String] {
        self.scope.as_ref().map_or(&[], |scope| &scope.filters)
    }

    pub(crate) fn is_filtered(&self) -> bool {
        match &self.scope {
            Some(scope) => !scope.filters.is_empty(),
            // A report with no scope shows its filters only by the families that it lacks.
            None => self.untested().iter().any(|it| *it != LIVE && self.of_family(it).is_empty()),
        }
    }
}
