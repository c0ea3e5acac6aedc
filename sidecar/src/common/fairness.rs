//! One thread runs many tenants' checkers. When it falls behind, those of the costliest are suspended for a while.
//! When it falls far behind, all are, until it has caught up: a verdict that is minutes late is blindness in silence.

use std::collections::BTreeMap;
use std::time::Duration;

use telltale_core::spec::Mode;
use telltale_core::time::Time;
use telltale_engine::CheckerId;

use super::loaded_checker::LoadedChecker;

/// How long the thread may work without catching up.
const MAX_BUSY_TIME: Duration = Duration::from_secs(1);
const MAX_LAG: Duration = Duration::from_secs(10);
const SUSPENSION: Duration = Duration::from_secs(30);
/// Multiplies the cost of checkers in Shadow, so that they are suspended before those that page.
const SHADOW_WEIGHT: u64 = 20;
/// Some milliseconds of work, in the units of the cost limit.
const COST_BETWEEN_CHECKS: u64 = 100_000;

/// Checkers that are suspended together. Those in Shadow are apart, so that they cannot blind those that page.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant {
    bundle_namespace: String,
    /// Only in the aggregator.
    workload_namespace: Option<String>,
    mode: Mode,
}

impl Tenant {
    pub fn of(loaded: &LoadedChecker) -> Tenant {
        Tenant {
            bundle_namespace: loaded.bundle_namespace.clone(),
            workload_namespace: telltale_protocol::unqualified(&loaded.id).map(|(namespace, _)| namespace.into()),
            mode: loaded.per_mode().last().map_or(loaded.mode, |loaded| loaded.mode),
        }
    }
}

#[derive(Default)]
pub struct Fairness {
    accounts: Vec<Account>,
    /// Each checker's index in `accounts`. It is empty while there is only one tenant.
    account_indexes: BTreeMap<CheckerId, usize>,
    /// Those of checkers that run in the aggregator, but whose events are mapped and routed on this thread.
    relayed: Vec<Tenant>,
    busy_since: Option<Time>,
    cost_since_check: u64,
    /// The last tick that the thread has dealt with.
    reached: Option<Time>,
    is_shedding: bool,
}

struct Account {
    tenant: Tenant,
    /// Since the thread last caught up.
    cost: u64,
    suspended_until: Option<Time>,
}

impl Fairness {
    #[cfg(test)]
    pub fn cost_of(&self, tenant: &Tenant) -> u64 {
        self.accounts.iter().filter(|account| account.tenant == *tenant).map(|account| account.cost).sum()
    }

    /// It takes effect at the next `register`.
    pub fn set_relayed(&mut self, tenants: Vec<Tenant>) {
        self.relayed = tenants;
    }

    /// Replaces the set of checkers. A tenant that is suspended stays so.
    pub fn register(&mut self, checkers: impl Iterator<Item = (CheckerId, Tenant)>) {
        let known = std::mem::take(&mut self.accounts);
        self.account_indexes.clear();
        let mut by_tenant: BTreeMap<_, _> = self.relayed.iter().map(|tenant| (tenant.clone(), Vec::new())).collect();
        for (id, tenant) in checkers {
            by_tenant.entry(tenant).or_default().push(id);
        }
        if by_tenant.len() < 2 {
            return;
        }
        for (tenant, ids) in by_tenant {
            let earlier = known.iter().find(|account| account.tenant == tenant);
            self.account_indexes.extend(ids.into_iter().map(|id| (id, self.accounts.len())));
            self.accounts.push(Account {
                tenant,
                cost: 0,
                suspended_until: earlier.and_then(|account| account.suspended_until),
            });
        }
    }

    pub fn is_suspended(&self, id: CheckerId) -> bool {
        self.is_shedding
            || self.account_indexes.get(&id).is_some_and(|index| self.accounts[*index].suspended_until.is_some())
    }

    pub fn is_tenant_suspended(&self, tenant: &Tenant) -> bool {
        self.is_shedding
            || self.accounts.iter().any(|account| account.suspended_until.is_some() && account.tenant == *tenant)
    }

    /// Adds to a checker's cost. `clock` is read only once in `COST_BETWEEN_CHECKS`.
    pub fn charge(&mut self, id: CheckerId, cost: u64, clock: impl FnOnce() -> Time) {
        self.charge_account(self.account_indexes.get(&id).copied(), cost, clock);
    }

    /// For the work that comes before any checker: mapping a record, or finding an event's shard.
    pub fn charge_tenant(&mut self, tenant: &Tenant, cost: u64, clock: impl FnOnce() -> Time) {
        self.charge_account(self.accounts.iter().position(|account| account.tenant == *tenant), cost, clock);
    }

    fn charge_account(&mut self, index: Option<usize>, cost: u64, clock: impl FnOnce() -> Time) {
        if let Some(account) = index.map(|index| &mut self.accounts[index]) {
            account.cost = account.cost.saturating_add(cost);
        }
        self.cost_since_check = self.cost_since_check.saturating_add(cost);
        if self.cost_since_check >= COST_BETWEEN_CHECKS {
            self.cost_since_check = 0;
            self.suspend_if_behind(clock());
        }
    }

    /// Call it when the thread has nothing left to do.
    pub fn catch_up(&mut self) {
        if self.busy_since.take().is_some() {
            for account in &mut self.accounts {
                account.cost = 0;
            }
        }
    }

    /// Ends the suspensions that have run out, and any that a step back of the clock has made longer.
    pub fn tick(&mut self, reached: Time, now: Time) {
        self.reached = Some(reached);
        self.is_shedding &= now > reached + MAX_BUSY_TIME;
        for account in &mut self.accounts {
            account.suspended_until.take_if(|until| *until <= now || *until > now + SUSPENSION);
        }
    }

    /// Suspends the costliest tenant if the thread has been busy for too long. The last tenant that runs has nobody
    /// to starve, so it may fall further behind.
    fn suspend_if_behind(&mut self, now: Time) {
        if now <= *self.busy_since.get_or_insert(now) + MAX_BUSY_TIME {
            return;
        }
        let mut running: Vec<_> =
            self.accounts.iter_mut().filter(|account| account.suspended_until.is_none()).collect();
        running.sort_by_key(|account| {
            account.cost.saturating_mul(if account.tenant.mode == Mode::Shadow { SHADOW_WEIGHT } else { 1 })
        });
        if let [_, .., costliest] = &mut running[..] {
            costliest.suspended_until = Some(now + SUSPENSION);
        } else {
            self.is_shedding |= self.reached.is_some_and(|reached| now > reached + MAX_LAG);
        }
        self.catch_up();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [CheckerId; 3] = [CheckerId(0), CheckerId(1), CheckerId(2)];

    fn register(fairness: &mut Fairness, namespaces: [&str; 3]) {
        let tenant =
            |name: &str| Tenant { bundle_namespace: name.into(), workload_namespace: None, mode: Mode::Shadow };
        fairness.register(IDS.into_iter().zip(namespaces.map(tenant)));
    }

    /// Three seconds in which the first checker costs most. Gives which are then suspended.
    fn work(fairness: &mut Fairness, catches_up: bool) -> [bool; 3] {
        for tenth in 0..30 {
            for (id, cost) in IDS.into_iter().zip([COST_BETWEEN_CHECKS, 0, COST_BETWEEN_CHECKS / 2]) {
                fairness.charge(id, cost, || Time(tenth * 100_000_000));
            }
            if catches_up {
                fairness.catch_up();
            }
        }
        IDS.map(|id| fairness.is_suspended(id))
    }

    #[test]
    fn only_the_costliest_tenant_is_suspended_and_only_while_it_holds_another_up() {
        for (namespaces, catches_up, suspended) in [
            (["a", "a", "b"], false, [true, true, false]),
            (["a", "a", "b"], true, [false; 3]),
            (["a", "a", "a"], false, [false; 3]),
        ] {
            let mut fairness = Fairness::default();
            register(&mut fairness, namespaces);
            assert_eq!(work(&mut fairness, catches_up), suspended, "{namespaces:?}");
        }
    }

    #[test]
    fn the_last_tenant_is_suspended_once_it_is_far_behind_and_until_it_has_caught_up() {
        let end = Time(0) + Duration::from_secs(3);
        for (reached, suspended) in [(end - MAX_LAG, false), (Time(0) - MAX_LAG, true)] {
            let mut fairness = Fairness::default();
            register(&mut fairness, ["a"; 3]);
            fairness.tick(reached, Time(0));
            assert_eq!(work(&mut fairness, false), [suspended; 3]);

            register(&mut fairness, ["a"; 3]);
            fairness.tick(Time(0), end);
            assert_eq!(fairness.is_suspended(IDS[0]), suspended);
            fairness.tick(end, end);
            assert!(!fairness.is_suspended(IDS[0]));
        }
    }

    #[test]
    fn a_checker_in_shadow_is_suspended_before_a_costlier_checker_that_pages() {
        let mut fairness = Fairness::default();
        register(&mut fairness, ["a", "a", "b"]);
        fairness.accounts[0].tenant.mode = Mode::Alerting;
        assert_eq!(work(&mut fairness, false), [false, false, true]);
    }

    #[test]
    fn a_tenant_whose_checkers_all_run_in_the_aggregator_is_suspended_for_its_cost_here() {
        let relayed = Tenant { bundle_namespace: "far".into(), workload_namespace: None, mode: Mode::Shadow };
        let mut fairness = Fairness::default();
        fairness.set_relayed(vec![relayed.clone()]);
        register(&mut fairness, ["a"; 3]);
        fairness.charge_tenant(&relayed, 1000 * COST_BETWEEN_CHECKS, || Time(0));
        assert_eq!((work(&mut fairness, false), fairness.is_tenant_suspended(&relayed)), ([false; 3], true));
    }

    #[test]
    fn a_suspension_outlasts_an_edit_and_then_ends() {
        let mut fairness = Fairness::default();
        register(&mut fairness, ["a", "a", "b"]);
        work(&mut fairness, false);
        register(&mut fairness, ["b", "a", "b"]);
        for (now, suspended) in [(Time(0) + SUSPENSION, [false, true, false]), (Time(0) + 2 * SUSPENSION, [false; 3])] {
            fairness.tick(now, now);
            assert_eq!(IDS.map(|id| fairness.is_suspended(id)), suspended);
        }
    }
}
