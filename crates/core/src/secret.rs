//! Recognises secrets before they are stored, and strikes known ones from text that might repeat them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use regex::{Regex, RegexBuilder};

const STRUCK: &str = "[secret]";
/// A shorter value would match ordinary text.
const SHORTEST_SECRET: usize = 4;
/// A server may repeat only the start or the end of a key. This many characters of one are struck too.
const TELLING_CHARS: usize = 12;
const PATTERN_BYTES: usize = 256 << 20;

/// The forms of well-known services' keys, a private key, and a URL with a password.
static KEY_FORMS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"\b(?:sk|rk|pk|tvly|pplx|xai|gsk|glpat|xox[abps]|nvapi)[-_](?:[A-Za-z]+[-_])*[\w-]*[0-9][\w-]{15,}",
        r"\b(?:hf|gh[pousr]|github_pat)_[A-Za-z0-9_]*[0-9A-Z][A-Za-z0-9_]{24,}",
        r"\b(?:AKIA[0-9A-Z]{16}|AIza[\w-]{35})",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}",
        r"://[\w.-]*:[\w!%*+.=~-]{4,}@\w",
    ];
    RegexBuilder::new(&forms.join("|")).unicode(false).build().ok()
});

/// A name such as `api_key`, and the value that code, a header or a URL gives it.
static ASSIGNMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r#"(?i)(?:key|token|secret|password|bearer)["']?(?:\s*:\s*str)?\s*[=:, ]\s*["']?([a-z0-9_+/-]{20,})"#;
    RegexBuilder::new(pattern).unicode(false).build().ok()
});
/// Before `_KEY`, these name no secret.
const KINDS_OF_KEY: [&str; 8] = ["SORT", "CACHE", "PRIMARY", "PARTITION", "GROUP", "ANSWER", "INPUT", "OUTPUT"];

/// Whether text holds something in the form of a key or a password.
pub fn holds_key(text: &str) -> bool {
    let is_random = |run: &str| run.len() >= 16 && (3..run.len() - 2).contains(&run.matches(char::is_numeric).count());
    let mut assigned = ASSIGNMENT.iter().flat_map(|pattern| pattern.captures_iter(text));
    KEY_FORMS.as_ref().is_some_and(|forms| forms.is_match(text))
        || assigned.any(|found| found[1].split(['_', '-', '/']).any(is_random))
}

/// Whether the file is one such as `.env`, and gives a secret its value.
pub fn is_in_dotenv(path: &str, text: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or("");
    let is_dotenv = name.contains(".env") && !["example", "sample", "template"].iter().any(|kind| name.contains(kind));
    is_dotenv && text.lines().filter_map(|line| line.split_once('=')).any(|(name, value)| is_secret(name, value.trim()))
}

/// Whether a variable's or a flag's name, or its value, shows it to be a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last_word = name.rsplit(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty()).unwrap_or("");
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| last_word.ends_with(ending));
    let is_password = ends_with(&["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"]) || last_word == "PASS";
    let is_key = ends_with(&["KEY", "TOKEN", "CREDENTIAL", "CREDENTIALS", "AUTH", "AUTHORIZATION", "COOKIE"]);
    // SORT_KEY = "name" and STOP_TOKEN = "<|im_end|>" are settings.
    let is_setting = !name.contains("API")
        && (value.len() < 8
            || value.starts_with(['<', '/'])
            || KINDS_OF_KEY.iter().any(|kind| name.contains(&format!("{kind}_KEY"))));
    let has_key_prefix = ["sk-", "hf_", "ghp_", "Bearer "].iter().any(|prefix| value.starts_with(prefix));
    !value.is_empty()
        && (is_password || (is_key && !is_setting) || has_key_prefix || holds_key(value) || is_opaque(value))
}

/// Whether the value has a long run of mixed letters and digits, as a random token has.
fn is_opaque(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let kinds = [char::is_ascii_digit, char::is_ascii_uppercase, char::is_ascii_lowercase];
        run.len() >= 20 && kinds.iter().all(|is_of_kind| run.chars().filter(is_of_kind).count() >= 2)
    })
}

/// The name of the first variable that is a secret.
pub fn first_in(environment: &BTreeMap<String, String>) -> Option<&str> {
    environment.iter().find(|(name, value)| is_secret(name, value)).map(|(name, _)| name.as_str())
}

/// Strikes secrets from text, also where they are escaped for JSON, a URL or HTML, or written in base64 or hex.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// `None` with no secret.
    pattern: Option<Regex>,
}

impl Redactor {
    pub fn new<S: AsRef<str>>(secrets: impl IntoIterator<Item = S>) -> Result<Self, regex::Error> {
        let mut spellings = Vec::new();
        for secret in secrets {
            let secret = secret.as_ref();
            if secret.len() >= SHORTEST_SECRET {
                spellings.extend(spellings_of(secret));
            }
        }
        if spellings.is_empty() {
            return Ok(Self::default());
        }
        // The first alternative that matches wins, so a whole secret must come before its parts.
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        let patterns: Vec<_> = spellings.iter().map(|spelling| escaped_any_way(spelling)).collect();
        Ok(Self { pattern: Some(RegexBuilder::new(&patterns.join("|")).size_limit(PATTERN_BYTES).build()?) })
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.pattern {
            Some(pattern) => pattern.replace_all(text, STRUCK),
            None => Cow::Borrowed(text),
        }
    }
}

/// The secret, its two ends, its hex, and its base64 at each of the three offsets that it can have in a longer text.
fn spellings_of(secret: &str) -> Vec<String> {
    let mut spellings = vec![secret.to_owned(), hex::encode(secret), hex::encode_upper(secret)];
    let chars: Vec<char> = secret.chars().collect();
    for length in (TELLING_CHARS..chars.len().min(64)).step_by(4) {
        spellings.push(chars[..length].iter().collect());
        spellings.push(chars[chars.len() - length..].iter().collect());
    }
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        spellings.push(engine.encode(secret));
        for offset in 0..3 {
            let encoded = engine.encode([&vec![0; offset], secret.as_bytes()].concat());
            // The characters at either end also depend on the neighbouring bytes.
            spellings.push(encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned());
        }
    }
    spellings.sort_unstable();
    spellings.dedup();
    spellings
}

/// A pattern for the text, in which each character may be escaped, even more than once.
fn escaped_any_way(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        let mut buffer = [0; 4];
        let (literal, code) = (&*character.encode_utf8(&mut buffer), u32::from(character));
        let percent: String = literal.bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
        let unicode: String = literal.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let mut forms = format!("{}|(?i-u:{percent}|{unicode})", regex::escape(literal));
        if !character.is_ascii_alphanumeric() {
            let bytes: String = literal.bytes().map(|byte| format!(r"\\+x{byte:02x}")).collect();
            forms +=
                &format!(r"|\\+{}|(?i-u:{bytes}|&#x0*{code:x};)|&#0*{code};|&[a-z]{{2,6}};", regex::escape(literal));
            forms += match character {
                ' ' => r"|\+",
                '+' => "| ",
                '\n' => r"|\\+n",
                _ => "",
            };
        }
        pattern += &format!("(?:{forms})");
    }
    pattern
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        let secrets = [
            ("SEARCH_API_KEY", "abc"),
            ("db_password", "hunter2"),
            ("GITHUB_TOKEN", "0123456789"),
            ("--api-key", "abcdef"),
            ("SEARCH", "sk-live-1"),
            ("DATABASE", "postgres://me:hunter2@db/shop"),
            ("X", "Zx81kQp0Lm34Vb7NcD92hT"),
        ];
        let settings = [
            ("MAX_TOKENS", "100000000"),
            ("SORT_KEY", "relevance_score_v2"),
            ("STOP_TOKEN", "<|im_end|>"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("REVISION", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
            ("MODEL", "meta-llama/Meta-Llama-3.1-8B-Instruct"),
            ("URL", "http://localhost:8000/v1"),
        ];
        secrets.into_iter().for_each(|(name, value)| assert!(is_secret(name, value), "{name}"));
        settings.into_iter().for_each(|(name, value)| assert!(!is_secret(name, value), "{name}"));
        assert!(holds_key("key = 'sk-proj-4f9a8b7c6d5e4f3a2b1c'") && !holds_key("sk-learn-is-a-library-for-python"));
        for code in [r#"get("SERPER_API_KEY", "#, r#"{"X-API-KEY": "#, "api_key: str = ", "KEY=", "Bearer"] {
            assert!(holds_key(&format!(r#"{code} "9f8e7d6c5b4a39281706f5e4d3c2b1a0""#)), "{code}");
            assert!(!holds_key(&format!("{code} read_the_key_from_somewhere_else2")), "{code}");
        }
        assert!(is_in_dotenv("app/.env", "API_KEY=abc") && !is_in_dotenv(".env.example", "API_KEY=abc"));
    }

    #[test]
    fn a_secret_is_struck_however_it_is_spelled() {
        let secret = "k3y/with+odd=ch&rs-0123456789";
        let redactor = Redactor::new([secret]).unwrap();
        let spellings = [
            secret.to_owned(),
            secret.replace('/', "\\/"),
            secret.replace('/', "\\\\\\/").replace('&', "\\u0026"),
            secret.replace('/', "%2F").replace('+', "%2b").replace('=', "%253D"),
            secret.replace('&', "&amp;").replace('/', "&#x2F;"),
            STANDARD.encode(secret).replace('=', ""),
            hex::encode(secret),
            secret[..20].to_owned(),
        ];
        for spelling in spellings {
            assert_eq!(redactor.redact(&format!("bad key {spelling}.")), "bad key [secret].", "{spelling}");
        }
        for user in ["a", "ab", "abc"] {
            let redacted = redactor.redact(&STANDARD.encode(format!("{user}:{secret}"))).into_owned();
            assert!(redacted.contains(STRUCK) && redacted.len() < 20, "{redacted}");
        }
        assert_eq!(redactor.redact("nothing here"), "nothing here");
    }
}
