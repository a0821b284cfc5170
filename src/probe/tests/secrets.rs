//! The node's shell and our own code, which reads pod specs, must keep back the same things.

use std::process::Command;

use crate::model::secrets::{is_secret_name, masked};
use crate::probe::script::secret_functions;

/// What the probe prints of `variable`, in a process that also has the variables in `others`.
fn on_node(variable: &str, others: &str) -> String {
    let script = format!(
        "{}\n{}\nset -f; newline='\n'; IFS=$newline start_of_heading='\x01' environments=$2\n\
         is_wanted() {{ :; }}; variable \"$1\"",
        secret_functions(),
        include_str!("../shell/secrets.sh"),
    );
    let output = Command::new("sh")
        .args(["-c", &script, "sh", variable, others])
        .env("LC_ALL", "C")
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

#[test]
fn a_variable_with_a_secret_s_name_stays_on_the_node_and_a_setting_does_not() {
    let secrets = "HF_TOKEN NCCL_AUTHTOKEN TPU_API_KEY xla_secret FI_PASSWORD TORCH_CREDENTIALS \
        TORCH_NCCL_ENCRYPTION_PSK TPU_PRIVATEKEY TORCH_HF_TOKEN2 CUDA_PAT JAX_KEY_2";
    for name in secrets.split(' ') {
        assert!(is_secret_name(name), "{name}");
        assert_eq!(on_node(&format!("{name}=x"), ""), "");
    }
    let settings = "NCCL_IB_PKEY TOKENIZERS_PARALLELISM NCCL_PROTO XLA_DISABLE_PASSES NCCL_PAT_ENABLE \
        LD_LIBRARY_PATH NCCL_SIGNAL UCX_IB_MKEY";
    for name in settings.split(' ') {
        assert!(!is_secret_name(name), "{name}");
        assert_eq!(on_node(&format!("{name}=x"), ""), format!("{name}=x"));
    }
}

#[test]
fn each_secret_inside_a_value_is_masked_and_nothing_around_it() {
    for (value, wanted) in [
        ("https://me:p@ss@host/x?sig=1", "https://***@host/x?***"),
        ("https://h/x?user=me@corp.com&sig=LEAK", "https://h/x?***"),
        ("https://h/x#access_token=LEAK", "https://h/x#***"),
        ("s3://AKIA:LE/AK@bucket/a --b=1", "s3://***@bucket/a --b=1"),
        (
            "--a=gs://b/d?LEAK --x=1 --c=redis://:LEAK@h:1",
            "--a=gs://b/d?*** --x=1 --c=redis://***@h:1",
        ),
        (
            "https://a/?LEAK,https://u:LEAK@b/y",
            "https://a/?***,https://***@b/y",
        ),
        ("--auth_token=LEAK --x=1", "--auth_token=*** --x=1"),
        ("--x=1 --api-key LEAK --y 2", "--x=1 --api-key *** --y 2"),
        ("--password='LE AK' --x=1", "--password=\"***\" --x=1"),
        ("a=1,token=LE,AK,psk=LEAK,b=2", "a=1,token=***,psk=***,b=2"),
        (
            "AccountName=me;AccountKey=LEAK==;Suffix=x",
            "AccountName=me;AccountKey=***;Suffix=x",
        ),
        (
            r#"{"token":"LE\"AK","x":"1","key": 12}"#,
            r#"{"token":"***","x":"1","key": ***}"#,
        ),
        ("Authorization: Bearer LEAK", "Authorization: Bearer ***"),
        ("s3://AKIA:1/LEAK@bucket", "s3://***@bucket"),
        ("https://me@corp.com:p@LE/A'K@host/x", "https://***@host/x"),
        ("https://user:2024#LEAK@host -v", "https://*** -v"),
        ("https://h:443/x?user=me@corp.com&s=LEAK", "https://***"),
        ("user:LEAK@host:443", "***@host:443"),
        (
            "https://hooks.slack.com/services/T0/LEAK -v",
            "https://hooks.slack.com/*** -v",
        ),
    ] {
        assert_eq!(masked(value), wanted);
        assert_eq!(on_node(&format!("V={value}"), ""), format!("V={wanted}"));
    }
}

#[test]
fn a_value_without_a_secret_is_left_whole() {
    for value in [
        "eth0",
        "--xla_dump_to=gs://b/d --xla_gpu_x=true --xla_cache=/home/me@corp.com/c",
        "--to=gs://b/d --match=a?b",
        "gs://bucket/users/me@corp.com",
        "--xla_gpu_enable_x_pass=false --xla_dump_hlo_pass_re=spmd --max_tokens=512",
        "1531576320.0;tcp://10.96.0.1,10.148.0.1:34911",
        "tcp6://[fe80::1]:80",
        "/opt/keys:/opt/auth:/usr/lib",
        "=mlx5_0:1,mlx5_1:1",
        "max_split_size_mb:128,expandable_segments:True",
    ] {
        assert_eq!(masked(value), value);
        assert_eq!(on_node(&format!("V={value}"), ""), format!("V={value}"));
    }
}

#[test]
fn a_secret_variable_that_was_copied_into_a_flag_is_masked_there() {
    let others = "HF_TOKEN=hf_LEAKLEAK\nPWD=/home/me/run\nAWS_SECRET=/LEAKLEAK";
    assert_eq!(on_node("V=--x=/LEAKLEAK", others), "V=--x=***");
    assert_eq!(
        on_node("V=--x=hf_LEAKLEAK --y=/home/me/run", others),
        "V=--x=*** --y=/home/me/run"
    );
}
