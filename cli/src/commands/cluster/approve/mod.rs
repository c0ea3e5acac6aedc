//! `approve`.

mod decide;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value as Json, json};
use telltale_crds::{Approval, ApprovalSpec, CheckerBundle};
use telltale_view::bundle::{Bundle, Object};

use self::decide::{Decision, Source, Target, decide};
use crate::cluster::api::{Failure, parse, parse_all};
use crate::cluster::json::key;
use crate::cluster::lookup::Stored;
use crate::cluster::{Session, connect, lookup};
use crate::output::document::{Page, Tone};
use crate::output::format::Format;
use crate::output::remark;
use crate::output::words::some_of;

const LOOKS: usize = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[derive(clap::Args, Default)]
pub struct Args {
    /// A CheckerBundle's name
    bundle: String,
    /// The default is the Manual stage that checkers wait for
    #[arg(long)]
    stage: Option<String>,
    /// Only this checker; it can be repeated
    #[arg(short, long = "checker", value_name = "CHECKER", value_delimiter = ',')]
    checkers: Vec<String>,
    /// Also waive the gates of the stages before it. The status says so from then on
    #[arg(long)]
    skip_gate: bool,
    /// Your reasons
    #[arg(long)]
    note: Option<String>,
    /// Write nothing. With -o yaml, print the manifest for a commit
    #[arg(long, value_name = "client", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Approve just the revisions that are proven in this context's cluster
    #[arg(long, value_name = "CONTEXT")]
    from_context: Option<String>,
    /// The bundle's namespace there. The default is the same as here
    #[arg(long, value_name = "NAMESPACE", requires = "from_context", value_parser = connect::namespace)]
    from_namespace: Option<String>,
    /// The bundle's name there. The default is the same as here
    #[arg(long, value_name = "BUNDLE", requires = "from_context")]
    from_bundle: Option<String>,
}

pub fn run(args: &Args, session: &Session) -> Result<u8> {
    // A `pause` or an `apply` may have come just before.
    let mut bundle = target(args, session)?;
    for _ in 0..LOOKS {
        if bundle.as_ref().is_none_or(Bundle::is_taken_up) {
            break;
        }
        std::thread::sleep(BETWEEN_LOOKS);
        bundle = target(args, session)?;
    }
    let target = match &bundle {
        Some(bundle) => Target::Bundle(bundle),
        None => Target::Absent { name: lookup::bare(&args.bundle), namespace: &session.api.namespace },
    };
    let home = bundle.as_ref().map_or(&*session.api.namespace, Bundle::namespace);
    let source = args
        .from_context
        .as_ref()
        .map(|context| source(args, session, context, home).with_context(|| format!("in context {context}")));
    let decision = decide(args, target, source.transpose()?.as_ref())?;
    // On standard error, so that they are seen also when the manifest goes to a file.
    decision.remarks.iter().for_each(|text| remark(text));
    let manifest = decision.manifest();
    let (namespace, name) = key(&manifest);
    ensure!(!decision.spec.revisions.is_empty(), "no revision is proven there, so there is nothing to approve");
    if decision.is_needless && session.api.get::<Approval>(Some(namespace), name)?.is_none() {
        bail!("no checker waits for an approval: all have entered stage {}", decision.spec.stage);
    }
    let (outcome, stored) = match args.dry_run {
        Some(_) => ("would be created (dry run)", manifest.clone()),
        None => create(session, &manifest, &decision.spec)?,
    };
    if session.format() != Format::Text && decision.spec.skip_gate {
        remark("warning: this Approval waives every gate before its stage");
    }
    session.format().show(&summary(&decision, &format!("Approval {namespace}/{name} {outcome}")), &stored)?;
    Ok(0)
}

/// A manifest for a commit can be made ahead of the bundle, and even of Telltale.
fn target(args: &Args, session: &Session) -> Result<Option<Bundle>> {
    let (api, scope) = (&session.api, session.scope());
    let may_be_absent = args.from_context.is_some() && args.dry_run.is_some() && args.stage.is_some();
    match lookup::try_find::<CheckerBundle>(api, scope, &args.bundle) {
        Ok(Some(bundle)) => Ok(Some(Stored::of(api, bundle)?.parse()?)),
        Ok(None) if may_be_absent => Ok(None),
        Err(error) if may_be_absent && error.downcast_ref() == Some(&Failure::NoCrds) => Ok(None),
        Ok(None) => {
            let hint = args.from_context.as_ref().map(|_| "to approve ahead of the bundle, add --dry-run and --stage");
            hint.into_iter().for_each(|hint| remark(&format!("note: {hint}")));
            Err(lookup::missing::<CheckerBundle>(api, scope, &args.bundle))
        }
        Err(error) => Err(error),
    }
}

fn source(args: &Args, session: &Session, context: &str, home: &str) -> Result<Source> {
    let api = session.flags.connect(Some(context))?;
    let namespace = args.from_namespace.as_deref().unwrap_or(home);
    let name = lookup::bare(args.from_bundle.as_ref().unwrap_or(&args.bundle));
    let rollouts = lookup::rollouts(&api, Some(namespace), Some(name))?;
    if rollouts.is_empty() {
        let all = lookup::rollouts(&api, None, None).unwrap_or_default();
        let known = all.iter().map(|it| format!("{}/{}", key(it).0, it["spec"]["bundle"].as_str().unwrap_or_default()));
        let known: Vec<_> = known.collect();
        let hint = lookup::suggestion(&format!("{namespace}/{name}"), known.iter().map(String::as_str));
        bail!("no checker of {namespace}/{name} runs (--from-namespace and --from-bundle name another){hint}");
    }
    Ok(Source { context: context.into(), checkers: Bundle::new(Object::default(), parse_all(&rollouts)?).checkers })
}

fn create(session: &Session, manifest: &Json, wanted: &ApprovalSpec) -> Result<(&'static str, Json)> {
    let (namespace, name) = key(manifest);
    let existing = match session.api.create::<Approval>(namespace, manifest) {
        Err(Failure::Conflict(_)) => lookup::find::<Approval>(&session.api, Some(namespace), name)?,
        created => return Ok(("created", created?)),
    };
    let spec = parse::<Approval>(&existing)?.spec;
    let is_same = json!(ApprovalSpec { note: spec.note.clone(), ..wanted.clone() }) == json!(spec);
    ensure!(is_same, "Approval {namespace}/{name} exists, but has been edited; delete it, and approve again");
    if wanted.note.is_some() && wanted.note != spec.note {
        remark("note: the Approval keeps the note that it was made with");
    }
    Ok(("exists already", existing))
}

fn summary(decision: &Decision, outcome: &str) -> Page {
    let mut page = Page::from_iter([Tone::Strong.of(format!("{outcome}, for stage {}", decision.spec.stage))]);
    if decision.spec.skip_gate {
        page.push(Tone::Wary.of("It waives every gate before that stage."));
    }
    for (prospect, checkers) in &decision.prospects {
        page.say(format!("  {}: {}", prospect.label(), some_of(checkers, 10)));
    }
    page
}
