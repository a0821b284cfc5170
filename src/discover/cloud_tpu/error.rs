//! Why Cloud TPUs could not be found or listed.

const LOG_IN: &str =
    "run `gcloud auth login`, or set CLOUDSDK_AUTH_ACCESS_TOKEN or GOOGLE_APPLICATION_CREDENTIALS";

/// A `cause` is the innermost message of a library's error.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "TPU_CONFIG is not valid: {cause}; it should be {{\"tpu_node_name\": ..., \"project\": ..., \"zone\": ...}}"
    )]
    BadConfig { cause: String },
    #[error("no Google Cloud project is set; pass --project, or run `gcloud config set project`")]
    NoProject,
    #[error("{0:?} is no project, zone or TPU name; check --project, --zone and --tpu")]
    BadName(String),
    #[error("{0:?} is no TPU endpoint; write grpc://HOST or grpc://HOST:PORT")]
    BadEndpoint(String),

    #[error(
        "TPU_NAME=local means this machine, and no metadata server says which TPU that is; pass --tpu NAME, or --orchestrator local"
    )]
    UnknownLocalTpu,

    #[error("there are no Google credentials; {LOG_IN}")]
    NoCredentials,
    #[error("application default credentials failed: {cause}; {LOG_IN}")]
    CredentialsFailed { cause: String },
    #[error("application default credentials did not answer; {LOG_IN}")]
    CredentialsSilent,
    #[error("the access token is not one line of text; {LOG_IN}")]
    BadToken,

    #[error("cannot set up HTTPS: {cause}")]
    NoHttps { cause: String },
    #[error("cannot read the document at TPU_API_DISCOVERY_URL: {cause}; check the variable")]
    UnreadableDiscovery { cause: String },
    #[error("the document at TPU_API_DISCOVERY_URL has no rootUrl; check the variable")]
    NoRootUrl,
    #[error("cannot reach the Cloud TPU API at {root}: {cause}; check the network")]
    Unreachable { root: String, cause: String },
    #[error("the Cloud TPU API's answer cannot be read: {cause}")]
    UnreadableAnswer { cause: String },
    #[error("the Cloud TPU API's list does not end; pass --zone or --tpu")]
    EndlessList,

    #[error(
        "the Cloud TPU API is disabled in project {project} ({message}); run `gcloud services enable tpu.googleapis.com --project={project}`, or change your credentials' quota project"
    )]
    Disabled { project: String, message: String },
    #[error(
        "you lack a permission on the TPUs of project {project} ({message}); ask for roles/tpu.viewer"
    )]
    Forbidden { project: String, message: String },
    #[error(
        "Google does not accept your credentials, which may have expired; run `gcloud auth login`"
    )]
    Unauthorized,
    #[error("{path} was not found; check --tpu, --project and --zone")]
    NotFound { path: String },
    #[error("the Cloud TPU API answered {status}: {message}; try again later")]
    Refused { status: u16, message: String },

    #[error("TPU {tpu} was not found in project {project}; check --tpu, --project and --zone")]
    NoSuchTpu { tpu: String, project: String },
    #[error(
        "project {project} has no Cloud TPU; check --project and --zone (TPUs on GKE or Compute Engine are not in this API)"
    )]
    NoTpus { project: String },
}
