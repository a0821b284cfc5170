//! How `sinfo` and `squeue` are told to print, and how their output is split again.
//!
//! Neither program escapes anything, and a job's name or a node's reason may hold any text. So fields
//! and rows end in a random mark, new for each listing, which no one who writes such text can know.

pub struct Layout {
    field_end: String,
    row_end: String,
}

impl Layout {
    pub fn random() -> Self {
        let mark = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
        Self {
            field_end: format!("|{mark:016x}|"),
            row_end: format!("|{mark:016x}."),
        }
    }

    /// The value of `--Format`. A colon without a width means no limit, and is followed by a suffix.
    pub fn format(&self, fields: &[&str]) -> String {
        let between = format!(":{},", self.field_end);
        format!("{}:{}", fields.join(&between), self.row_end)
    }

    pub fn rows<'a>(&self, output: &'a str) -> Vec<Vec<&'a str>> {
        let mut rows: Vec<&str> = output.split(&self.row_end).collect();
        // What follows the last row's mark is no row.
        rows.pop();
        rows.into_iter().map(|row| self.fields(row)).collect()
    }

    fn fields<'a>(&self, row: &'a str) -> Vec<&'a str> {
        let mut fields: Vec<&str> = row.split(&self.field_end).map(str::trim).collect();
        // A site's wrapper may print a notice before the first row.
        if let Some(first) = fields.first_mut() {
            *first = first.lines().next_back().unwrap_or_default();
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What Slurm prints for one row of two fields.
    fn printed(layout: &Layout, id: &str, name: &str) -> String {
        let format = layout.format(&["JobID", "Name"]);
        let row = format.replace("JobID:", id).replace(",Name:", name);
        format!("{row}\n")
    }

    #[test]
    fn a_name_that_holds_the_rows_of_another_listing_stays_one_name() {
        let layout = Layout::random();
        let name = format!("a|b\n{}x", printed(&Layout::random(), "777", "forged"));
        let output = format!(
            "a notice\n{}{}",
            printed(&layout, "7", &name),
            printed(&layout, "8", "plain")
        );
        assert_eq!(layout.rows(&output), [["7", &name], ["8", "plain"]]);
    }
}
