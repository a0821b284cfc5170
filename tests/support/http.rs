//! A loopback HTTP server that answers as a test tells it, and remembers what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub struct Server {
    /// `HOST:PORT`
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
    is_over: Arc<AtomicBool>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Server {
    /// `answer` gets the request's head and how many came before it. A string is sent as it is, anything else as JSON.
    pub fn start(
        address: &str,
        answer: impl Fn(&str, usize) -> (u16, Value) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let (requests, is_over) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(AtomicBool::new(false)),
        );
        let (address, log, stop) = (
            listener.local_addr().unwrap().to_string(),
            requests.clone(),
            is_over.clone(),
        );
        let thread = std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !stop.load(Ordering::SeqCst))
            {
                let mut reader = BufReader::new(&stream);
                let head: Vec<String> = reader
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let length = head.iter().find_map(|line| {
                    line.to_lowercase()
                        .strip_prefix("content-length: ")?
                        .parse()
                        .ok()
                });
                let _ = reader.read_exact(&mut vec![0; length.unwrap_or(0)]);
                let (head, before) = (head.join("\n"), log.lock().unwrap().len());
                let (status, body) = answer(&head, before);
                log.lock().unwrap().push(head);
                let body = body.as_str().map_or_else(|| body.to_string(), Into::into);
                let _ = write!(
                    &stream,
                    "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        Self {
            address,
            requests,
            is_over,
            thread: Some(thread),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        let _ = std::net::TcpStream::connect(&self.address);
        let _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}

/// A `Node` of the Cloud TPU API, with every field that goldiff reads.
pub fn tpu(name: &str, state: &str, health: &str, workers: &[&str]) -> Value {
    let endpoints: Vec<Value> = workers
        .iter()
        .map(|address| json!({"ipAddress": address, "port": 8470, "accessConfig": {}}))
        .collect();
    json!({
        "name": format!("projects/p/locations/z-a/nodes/{name}"), "id": "77", "state": state, "health": health, "healthDescription": "",
        "acceleratorType": "v5p-16", "runtimeVersion": "v2-alpha-tpuv5", "networkEndpoints": endpoints, "networkConfigs": [{}],
        "metadata": {"startup-script": "export KEY=never-shown"}, "upcomingMaintenance": {"maintenanceStatus": "PENDING", "windowStartTime": "2027-01-01T00:00:00Z"},
        "symptoms": [{"symptomType": "HBM_OUT_OF_MEMORY", "createTime": "2020-01-01T00:00:00Z", "workerId": "1", "details": "long ago"}],
    })
}

pub fn tpu_page(tpus: &[Value], next: &str, unreachable: &[&str]) -> Value {
    json!({"nodes": tpus, "nextPageToken": next, "unreachable": unreachable})
}

pub fn guest_attributes(hosts: &[&str]) -> Value {
    let of = |host: &&str| json!({"queryValue": {"items": [{"namespace": "deviceInfo", "key": "hostname", "value": host}, {"namespace": "hostkeys", "key": "ssh-ed25519", "value": "AAAAab+d/f"}]}});
    json!({"guestAttributes": hosts.iter().map(of).collect::<Vec<_>>()})
}
