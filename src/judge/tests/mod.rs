mod field_cases;
mod jobs;
mod properties;
mod rules;
mod shipped;
mod witnesses;
