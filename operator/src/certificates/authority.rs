//! The operator's own certificate authority.

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use ring::hmac;
use telltale_protocol::Credentials;

const AUTHORITY_DAYS: i64 = 3650;
const RENEW_AUTHORITY_WITHIN: SignedDuration = SignedDuration::from_hours(365 * 24);
const SERVING_DAYS: i64 = 90;

#[derive(Clone, PartialEq, Eq)]
pub struct Authority {
    pub certificate_pem: String,
    pub key_pem: String,
}

/// When the first certificate in `pem` is valid.
pub fn validity(pem: &str) -> Option<Range<Timestamp>> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let dates = certificate.validity();
    let [start, end] = [dates.not_before, dates.not_after].map(|date| Timestamp::from_second(date.timestamp()).ok());
    Some(start?..end?)
}

impl Authority {
    /// The authority to use now, given the one that there was.
    ///
    /// Running sidecars trust only the key that they were injected with, and do not look at its dates. So a renewal
    /// keeps the key, and the old certificate and the new one each vouch for all that the other does.
    pub fn renewed(last: Option<&Authority>, now: Timestamp) -> Result<Authority, rcgen::Error> {
        let lasts = |valid: Range<Timestamp>| valid.end.duration_since(now) > RENEW_AUTHORITY_WITHIN;
        let (key, key_pem) = match last {
            Some(last) if validity(&last.certificate_pem).is_some_and(lasts) => return Ok(last.clone()),
            Some(last) => (KeyPair::from_pem(&last.key_pem)?, Some(last.key_pem.clone())),
            None => (KeyPair::generate()?, None),
        };
        let certificate = valid_for(authority_params(), now, AUTHORITY_DAYS).self_signed(&key)?;
        Ok(Authority { certificate_pem: certificate.pem(), key_pem: key_pem.unwrap_or_else(|| key.serialize_pem()) })
    }

    /// A serving certificate with a new key, which is never stored.
    pub fn issue(&self, host: &str, now: Timestamp) -> Result<Credentials, rcgen::Error> {
        let issuer = Issuer::new(authority_params(), KeyPair::from_pem(&self.key_pem)?);
        let mut params = valid_for(CertificateParams::new([host.to_owned()])?, now, SERVING_DAYS);
        params.distinguished_name.push(DnType::CommonName, "Telltale");
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        let key = KeyPair::generate()?;
        Ok(Credentials { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    /// The key that signs tickets. It is derived, so every run of the operator gives a pod the same ticket.
    pub fn ticket_key(&self) -> hmac::Key {
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.key_pem.as_bytes()), b"telltale tickets");
        hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
    }
}

/// Stored authorities have this name, so it cannot change.
fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Telltale CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

/// Validity begins the day before, for clocks that lag.
fn valid_for(mut params: CertificateParams, now: Timestamp, days: i64) -> CertificateParams {
    let today = now.to_zoned(TimeZone::UTC).date();
    [params.not_before, params.not_after] = [-1, days].map(|days| {
        let date = today.saturating_add(days.days());
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    });
    params
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(86_400 * (20_000 + number)).unwrap()
    }

    fn is_trusted(by: &Authority, serving: &Credentials, now: Timestamp) -> bool {
        let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(&by.certificate_pem)).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), telltale_protocol::tls_provider())
            .build()
            .unwrap();
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second() as u64));
        verifier.verify_server_cert(&der(&serving.certificate), &[], &"host".try_into().unwrap(), &[], now).is_ok()
    }

    #[test]
    fn the_authority_is_renewed_in_its_last_year_and_its_oldest_sidecar_still_trusts_it() {
        let first = Authority::renewed(None, day(0)).unwrap();
        assert!(Authority::renewed(Some(&first), day(3280)).unwrap() == first);
        let second = Authority::renewed(Some(&first), day(3290)).unwrap();
        assert_eq!(validity(&second.certificate_pem), Some(day(3289)..day(3290 + 3650)));

        assert!(is_trusted(&second, &first.issue("host", day(3289)).unwrap(), day(3290)));
        let serving = second.issue("host", day(5000)).unwrap();
        assert!(is_trusted(&first, &serving, day(5089)) && !is_trusted(&first, &serving, day(5091)));
        assert!(!is_trusted(&Authority::renewed(None, day(0)).unwrap(), &serving, day(5000)));
    }
}
