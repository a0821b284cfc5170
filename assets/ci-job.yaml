# A GitHub Actions workflow that gates on goldiff and keeps the report.
# Its runner needs goldiff, a kubeconfig and SSH or pod exec to the fleet.
name: fleet
on:
  schedule: [{cron: "17 * * * *"}]
  pull_request: {paths: ["goldens/**"]}
jobs:
  goldiff:
    runs-on: self-hosted
    steps:
    - uses: actions/checkout@v4
    - run: goldiff --once --golden goldens --max-unknown 2 --out report.json --out report.xml >>"$GITHUB_STEP_SUMMARY"
    - uses: actions/upload-artifact@v4
      if: always()
      with:
        name: goldiff-report
        path: report.*
