//! The docs and schemas say what the code does. `UPDATE_DOCS=1 cargo test` rewrites the parts that are generated.

use std::fs;

use crate::support::{PROJECT, run};

const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- end -->\n";

#[test]
fn generated_pages_and_schemas_are_current() {
    for (page, file) in [
        ("facts", "docs/facts.md"),
        ("rules", "docs/rules.md"),
        ("keys", "docs/screen.md"),
        ("report-schema", "assets/report.schema.json"),
        ("golden-schema", "assets/golden.schema.json"),
    ] {
        let path = format!("{PROJECT}/{file}");
        let (stored, fresh) = (
            fs::read_to_string(&path).unwrap(),
            run(&format!("reference {page}")).stdout,
        );
        let around = stored.split_once(START).zip(stored.split_once(END));
        let wanted = around.map_or(fresh.clone(), |((before, _), (_, after))| {
            format!("{before}{START}{fresh}{END}{after}")
        });
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, wanted).unwrap();
        } else {
            assert!(
                stored == wanted,
                "{file} is out of date; run UPDATE_DOCS=1 cargo test"
            );
        }
    }
}

#[test]
fn every_flag_that_the_docs_name_exists_and_every_golden_in_them_loads() {
    let helps = [
        "",
        "why",
        "get",
        "history",
        "configcheck",
        "golden capture",
        "tpu status",
        "tpu wait",
        "tpu set-runtime",
    ]
    .map(|command| run(&format!("{command} --help")).stdout)
    .concat();
    let pages = fs::read_dir(format!("{PROJECT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([format!("{PROJECT}/README.md").into()]);
    let folder = tempfile::tempdir().unwrap();
    for page in pages.map(|path| fs::read_to_string(path).unwrap()) {
        let commands = page
            .lines()
            .filter(|line| line.starts_with("goldiff "))
            .filter_map(|line| line.split(" | ").next())
            .chain(page.split('`').filter(|code| code.starts_with("--")));
        for flag in commands
            .flat_map(|command| command.split([' ', '/', '=']))
            .filter(|word| word.starts_with("--") && word.len() > 2)
        {
            assert!(helps.contains(flag), "{flag}");
        }
        for golden in page
            .split("```")
            .filter_map(|block| block.strip_prefix("toml\n"))
            .filter(|toml| toml.contains("machine_type"))
        {
            fs::write(folder.path().join("example.toml"), golden).unwrap();
            assert_eq!(
                run(&format!("golden check {}", folder.path().display())).stderr,
                ""
            );
        }
    }
}
