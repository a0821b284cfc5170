//! What must not leave a node: variables with a secret's name, and secrets inside other values.
//!
//! The probe applies these same tables on the node, with `case` and `sed`. So each pattern keeps to
//! what POSIX and the `regex` crate read alike.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

/// A name that holds one of these anywhere, in any letter case, is a secret's.
const PARTS: &[&str] = &[
    "SECRET",
    "PASSW",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "ACCESSKEY",
    "AUTHKEY",
];

/// So is a name with one of these as a whole word, which may end in a digit.
const WORDS: &[&str] = &[
    "KEY",
    "KEYS",
    "PASS",
    "PWD",
    "AUTH",
    "TOKENS",
    "COOKIE",
    "CREDS",
    "JWT",
    "BEARER",
    "PRIVATE",
    "PSK",
    "SIG",
    "SIGNATURE",
    "WEBHOOK",
];

/// So is a name with a word that ends like this, where `?` is any letter. InfiniBand's `PKEY` and `MKEY` are settings.
const WORD_ENDINGS: &[&str] = &["TOKEN", "???KEY"];

/// This counts only as the last word, since `NCCL_PAT_ENABLE` chooses an algorithm.
const LAST_WORD: &str = "PAT";

/// Shell patterns, in upper case, for a secret's name with `_` added at both ends.
pub fn name_globs() -> Vec<String> {
    let endings = WORD_ENDINGS
        .iter()
        .map(|ending| ending.replace('?', "[!_]"));
    let words = WORDS.iter().map(|word| format!("_{word}")).chain(endings);
    let mut globs: Vec<String> = PARTS.iter().map(|part| format!("*{part}*")).collect();
    globs.extend(words.map(|word| format!("*{word}[0-9_]*")));
    globs.push(format!("*_{LAST_WORD}_"));
    globs
}

/// A regular expression for a secret's name, from the part that gives it away to its end.
fn name_pattern() -> String {
    let (parts, words) = (PARTS.join("|"), WORDS.join("|"));
    let endings = WORD_ENDINGS.join("|").replace('?', "[a-z0-9]");
    let word_start = "(^|[^a-z0-9])";
    let rest = "[a-z0-9_.-]*";
    format!(
        "({parts}){rest}|({word_start}({words})|{endings})([0-9_.-]{rest})?|{word_start}{LAST_WORD}"
    )
}

pub fn is_secret_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("({})$", name_pattern())));
    NAME.is_match(name)
}

/// Every value that a mask changes holds one of these, in some letter case.
pub fn clues() -> impl Iterator<Item = &'static str> {
    let names = PARTS.iter().chain(WORDS).copied();
    names.chain(["TOKEN", "PAT[=:\\\"\\'\\ ]", "://", "@"])
}

/// Patterns that ignore case, each with its replacement, in the order that they apply.
pub fn masks() -> Vec<(String, String)> {
    // The probe has turned each newline into \x01. The other two mark a place for a later pattern.
    let space = "[:space:]\x01";
    let (name_end, url_start) = ('\x02', '\x03');
    let ends_login = format!("{space}\"{url_start}");
    let ends_url = format!("{ends_login}'");
    let ends_item = format!("{space},;&");
    let name = name_pattern();
    let quoted = r#""([^"\\]|\\.)*"|'[^']*'"#;
    let mask = |pattern: String, replacement: &str| (pattern, replacement.to_owned());
    // A comma inside a password does not end it, and one before the next `name=` does.
    let bare_value = mask(
        format!("{name_end}=[^{ends_item}]+([,;&][^{ends_item}=]*)*($|[{ends_item}])"),
        r"=***\2",
    );
    vec![
        mask("-----BEGIN [A-Z ]*PRIVATE KEY.*".into(), "***"),
        mask("([,;][a-z0-9+]+://)".into(), &format!(r"{url_start}\1")),
        // A password may hold anything, so after a colon the login runs up to the last `@`. Where
        // that could as well lie in a query, nothing of the URL is safe to show.
        mask(
            format!("://[^{ends_login}?#]*:[^{ends_login}]*[?#][^{ends_login}]*@[^{ends_url}]*"),
            "://***",
        ),
        mask(
            format!("://[^{ends_login}?#]*:[^{ends_login}?#]*@"),
            "://***@",
        ),
        mask(format!("://[^{ends_url}/?#]*@"), "://***@"),
        mask(format!("(://[^{ends_url}?#]*[?#])[^{ends_url}]*"), r"\1***"),
        // A webhook's path is its credential.
        mask(
            format!(r"(https?://(hooks\.|[^{ends_url}]*webhook)[^{ends_url}/]*/)[^{ends_url}]*"),
            r"\1***",
        ),
        mask(
            format!("(^|[{ends_item}=\"'])[a-z0-9_.-]+:[^{ends_item}/@]+@"),
            r"\1***@",
        ),
        mask(
            format!("(bearer +|authorization: *[a-z]+ +)[^{ends_item}\"']+"),
            r"\1***",
        ),
        mask(format!("({name})([=:\"' ])"), &format!(r"\1{name_end}\8")),
        // A switch or a count is no secret, and XLA's flags speak of compiler passes.
        mask(
            format!("{name_end}([\"']?[=: ] *(true|false)($|[^a-z0-9]))"),
            r"\1",
        ),
        mask(
            format!("(tokens){name_end}([\"']?[=: ] *[0-9]+($|[^a-z0-9]))"),
            r"\1\2",
        ),
        mask(format!("(_pass_re){name_end}"), r"\1"),
        mask(
            format!("{name_end}([\"']? *[=:] *)({quoted})"),
            r#"\1"***""#,
        ),
        bare_value,
        mask(
            format!("{name_end}([\"']?: +|[\"']:)[^{ends_item}{{}}]+"),
            r"\1***",
        ),
        mask(
            format!("(--[a-z0-9_.-]*){name_end} +({quoted}|[^{space}-][^{space}]*)"),
            r"\1 ***",
        ),
        mask(format!("[{name_end}{url_start}]"), ""),
    ]
}

/// Whether a secret inside this value was hidden.
pub fn is_masked(value: &str) -> bool {
    value.contains("***")
}

/// `value` with each secret in it masked, and nothing around them.
pub fn masked(value: &str) -> String {
    static MASKS: LazyLock<Vec<(Regex, String)>> = LazyLock::new(|| {
        let group = compile(r"\\([0-9])");
        let for_regex = |(pattern, replacement): (String, String)| {
            (
                compile(&pattern),
                group.replace_all(&replacement, "$${$1}").into_owned(),
            )
        };
        masks().into_iter().map(for_regex).collect()
    });
    let mut masked = value.to_owned();
    if value.contains(['=', ':', ' ']) {
        for (pattern, replacement) in MASKS.iter() {
            masked = pattern.replace_all(&masked, replacement).into_owned();
        }
    }
    masked
}

#[expect(
    clippy::expect_used,
    reason = "the patterns are fixed, and the tests run each"
)]
pub(super) fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .case_insensitive(true)
        .dot_matches_new_line(true)
        .build()
        .expect("a valid pattern")
}
