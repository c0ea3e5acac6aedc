//! `telltale derive --model`: asks a language model about each test, and shows how it goes.

mod client;
mod journal;
mod key;
mod sources;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use telltale_core::spec::CheckerSpec;
use telltale_core::text::{printable, shorten};
use telltale_engine::MAX_CHECKERS;
use telltale_infer::model::{CheckerGenerator, ConversationOutcome, Message, ModelApi, Recovery, Reply};
use telltale_infer::{Test, ValidatedChecker};

use self::client::ModelClient;
use self::journal::Journal;
use self::sources::TestSources;
use crate::output::warn;

/// After this many refused requests, the cause is unlikely to be in the tests.
const MAX_REFUSALS_IN_A_ROW: u32 = 5;

#[derive(clap::Args)]
#[group(id = "with-a-model")]
#[command(next_help_heading = "With a language model")]
pub struct Args {
    /// Also ask this model for checkers, which sends it the tests' source and events
    #[arg(long, value_name = "NAME", requires_all = ["model_url", "tests"])]
    model: Option<String>,
    /// Its API
    #[arg(long, value_name = "URL", requires = "model")]
    model_url: Option<String>,
    /// The variable whose key is sent [default: OPENAI_API_KEY to https://api.openai.com, ANTHROPIC_API_KEY to https://api.anthropic.com, else none]
    #[arg(long, value_name = "NAME", requires = "model")]
    model_key_env: Option<String>,
    /// The kind of API [default: anthropic for api.anthropic.com or a URL that ends in /messages, else openai]
    #[arg(long, value_name = "API", value_enum, requires = "model")]
    model_api: Option<ApiName>,
    /// The folder of the tests' source
    #[arg(long, value_name = "DIR", requires = "model")]
    tests: Option<PathBuf>,
    /// How often a refused checker is sent back
    #[arg(long, value_name = "N", default_value_t = 3, requires = "model", value_parser = clap::value_parser!(u32).range(..=20))]
    repairs: u32,
    /// The longest reply, with any reasoning
    #[arg(long, value_name = "N", default_value_t = 8192, requires = "model", value_parser = clap::value_parser!(u32).range(1..))]
    reply_tokens: u32,
    /// Send no further request once this run has used so many tokens
    #[arg(long, value_name = "N", requires = "model")]
    token_budget: Option<u64>,
    /// Replies are kept here, so that the same command goes on where it stopped
    #[arg(long, value_name = "FILE", default_value = "telltale-model.journal", requires = "model")]
    journal: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum ApiName {
    Openai,
    Anthropic,
}

pub struct ModelRun<'a> {
    args: &'a Args,
    client: ModelClient,
    sources: TestSources,
    journal: Journal,
    usage: Usage,
}

#[derive(Default)]
struct Usage {
    replies: u64,
    from_journal: u64,
    input_tokens: u64,
    output_tokens: u64,
}

/// Why a conversation broke off.
enum Interruption {
    Refused(String),
    OverBudget,
    Failed(anyhow::Error),
}

impl<'a> ModelRun<'a> {
    /// `None` without `--model`. No request is sent yet.
    pub fn open(args: &'a Args) -> Result<Option<ModelRun<'a>>> {
        let (Some(name), Some(url), Some(tests)) = (&args.model, &args.model_url, &args.tests) else { return Ok(None) };
        let api = args.model_api.map(|api| match api {
            ApiName::Openai => ModelApi::OpenAi,
            ApiName::Anthropic => ModelApi::Anthropic,
        });
        let client = ModelClient::new(url, api, args.model_key_env.as_deref(), name, args.reply_tokens)?;
        let sources = TestSources::new(tests)?;
        Ok(Some(ModelRun { args, client, sources, journal: Journal::open(&args.journal)?, usage: Usage::default() }))
    }

    /// Asks about each training test, and returns the validated checkers to put beside `others`.
    pub fn propose(
        mut self,
        training_tests: &[&Test],
        held_out: &[&Test],
        others: Vec<CheckerSpec>,
    ) -> Result<Vec<ValidatedChecker>> {
        self.announce(training_tests)?;
        let room = MAX_CHECKERS.saturating_sub(others.len());
        let mut generator = CheckerGenerator::new(training_tests, held_out, others, self.args.repairs);
        let mut accepted = Vec::new();
        let mut asked = 0;
        let mut refusals = 0;
        for test in training_tests {
            if accepted.len() >= room {
                warn("note: the bundle is full");
                break;
            }
            let source = self.sources.of(test);
            let mut attempts = 0;
            let outcome =
                generator.write(test, source.as_deref(), |messages| self.ask(messages).inspect(|_| attempts += 1));
            refusals = if attempts == 0 { refusals + 1 } else { 0 };
            let verdict = match outcome {
                Ok(ConversationOutcome::Kept(validated)) => {
                    format!("kept {}", accepted.push_mut(*validated).checker.name)
                }
                Ok(ConversationOutcome::Duplicate(duplicate)) => format!("the same as {duplicate}"),
                Ok(ConversationOutcome::Declined) => "the model has nothing to add".into(),
                Ok(ConversationOutcome::Dropped(error)) => format!("dropped: {}", shorten(error.reason, 300)),
                Err(Interruption::Refused(cause))
                    if refusals < MAX_REFUSALS_IN_A_ROW.min(training_tests.len() as u32) =>
                {
                    format!("skipped: {cause}")
                }
                Err(Interruption::Refused(cause)) => {
                    bail!("{} refused {refusals} tests in a row: {cause}", self.client.host)
                }
                Err(Interruption::OverBudget) => {
                    warn("note: the token budget is spent; the same command goes on from here");
                    break;
                }
                Err(Interruption::Failed(error)) => {
                    warn(&format!("{}. The same command goes on from here.", self.usage));
                    return Err(error);
                }
            };
            asked += 1;
            let total = training_tests.len();
            let tokens = self.usage.tokens();
            warn(&printable(&format!(
                "[{asked}/{total}, {tokens} tokens] {}: {verdict} (attempts: {attempts})",
                test.name
            )));
        }
        warn(&format!(
            "Kept {} from the model, for {asked} of {} tests. {}.",
            accepted.len(),
            training_tests.len(),
            self.usage
        ));
        Ok(accepted)
    }

    fn announce(&self, tests: &[&Test]) -> Result<()> {
        let without_source = tests.iter().filter(|test| self.sources.of(test).is_none()).count();
        if let Some(file) = tests.iter().find_map(|test| test.file.as_ref()) {
            ensure!(without_source < tests.len(), "--tests has none of the tests' files, such as {}", printable(file));
        }
        let ModelClient { model, host, .. } = &self.client;
        warn(&format!(
            "Asking {model} at {host} about {} tests; replies go to {}",
            tests.len(),
            self.args.journal.display()
        ));
        if without_source > 0 {
            warn(&format!("note: no source was found for {without_source} of them, so only their events are sent"));
        }
        Ok(())
    }

    fn ask(&mut self, messages: &[Message]) -> Result<Reply, Interruption> {
        let request = Journal::request_hash(&self.client.model, self.client.reply_tokens, messages);
        if let Some(reply) = self.journal.find(&request) {
            self.usage.from_journal += 1;
            return Ok(reply.clone());
        }
        if self.args.token_budget.is_some_and(|budget| self.usage.tokens() >= budget) {
            return Err(Interruption::OverBudget);
        }
        let reply = self.client.ask(messages).map_err(|failure| match failure.recovery {
            Recovery::SkipTest => Interruption::Refused(failure.message),
            _ => Interruption::Failed(anyhow!("{}: {}", self.client.host, failure.message)),
        })?;
        self.usage.add(&reply);
        self.journal.add(request, &reply).map_err(Interruption::Failed)?;
        Ok(reply)
    }
}

impl Usage {
    fn add(&mut self, reply: &Reply) {
        self.replies += 1;
        self.input_tokens = self.input_tokens.saturating_add(reply.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(reply.output_tokens);
    }

    fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Usage { replies, from_journal, input_tokens, output_tokens } = self;
        write!(
            out,
            "Replies: {replies} new, {from_journal} from the journal. Tokens: {input_tokens} in, {output_tokens} out"
        )
    }
}
