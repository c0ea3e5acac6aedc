//! What the INFO and CONNECT lines say of a connection. No password, token or signature is read from them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use smol_str::{SmolStr, format_smolstr};
use telltale_core::value::Value;

use crate::decoder::Stop;
use crate::digest::digest;
use crate::reporter::{Fields, Reporter};

#[derive(Default)]
pub struct Peer {
    /// Streams of one name are different streams in different accounts. Events have this as `cluster`.
    pub account: SmolStr,
    /// If not, `account` stands for a user.
    pub names_its_account: bool,
    /// Tells apart servers and clusters, each of which may have other streams.
    pub server: SmolStr,
    /// The connections whose knowledge of settings this one shares.
    pub view: SmolStr,
    pub domain: SmolStr,
    pub is_clustered: bool,
    /// If not, the server takes the headers off what it delivers.
    pub takes_headers: bool,
    /// It has used the API of another domain or account, so a delivery's stream cannot be told by its name.
    pub uses_foreign_api: bool,
}

#[derive(Deserialize)]
struct Info {
    cluster: Option<SmolStr>,
    domain: Option<SmolStr>,
}

#[derive(Deserialize)]
struct Connect {
    user: Option<String>,
    nkey: Option<String>,
    jwt: Option<String>,
    headers: Option<bool>,
}

#[derive(Deserialize)]
struct UserClaims {
    iss: String,
    nats: Option<NatsClaims>,
}

#[derive(Deserialize)]
struct NatsClaims {
    /// Given if `iss` is one of the account's signing keys.
    issuer_account: Option<String>,
}

impl Peer {
    /// Adds whom the connection asks.
    pub fn args(&self, args: Fields) -> Fields {
        let args = args.with("cluster", self.account.as_str()).with("server", self.server.as_str());
        args.with("clustered", Value::Bool(self.is_clustered))
    }

    pub fn info(&mut self, json: &[u8], out: &Reporter) -> Result<(), Stop> {
        let info: Info = serde_json::from_slice(json).map_err(|_| Stop::Malformed("an INFO that is not valid"))?;
        let cluster = info.cluster.filter(|name| !name.is_empty());
        self.is_clustered |= cluster.is_some();
        let place = cluster.unwrap_or_else(|| format_smolstr!("{}", out.server()));
        self.server = digest(place.as_bytes()).to_text().into();
        self.domain = info.domain.unwrap_or_default();
        Ok(())
    }

    pub fn connect(&mut self, json: &[u8], out: &Reporter) -> Result<(), Stop> {
        let connect: Connect =
            serde_json::from_slice(json).map_err(|_| Stop::Malformed("a CONNECT that is not valid"))?;
        self.takes_headers = connect.headers.unwrap_or(false);
        // Only a JWT names its account. Other users are each taken to have their own.
        let named = connect.jwt.as_deref().and_then(jwt_account).filter(|name| !name.is_empty());
        self.names_its_account = named.is_some();
        let mut names = [named, connect.nkey, connect.user].into_iter().flatten();
        self.account = names
            .find(|name| !name.is_empty())
            .map(|name| digest(name.as_bytes()).to_text())
            .unwrap_or_default()
            .into();
        // In a cluster a stream may be changed through another server, out of this tap's sight.
        self.view = if self.is_clustered {
            out.session().clone()
        } else {
            format_smolstr!("{} {}", out.server(), self.account)
        };
        Ok(())
    }
}

fn jwt_account(jwt: &str) -> Option<String> {
    let claims: UserClaims = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?).ok()?;
    Some(claims.nats.and_then(|nats| nats.issuer_account).unwrap_or(claims.iss))
}
