//! A relay in front of a broker. It answers SASL itself, and can drop connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub const FETCH: i16 = 1;
pub const SASL_HANDSHAKE: i16 = 17;
pub const SASL_AUTHENTICATE: i16 = 36;
const SASL_AUTHENTICATION_FAILED: i16 = 58;

pub struct Relay {
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Where new connections go.
    pub broker: String,
    pub password: &'static str,
    /// A connection is dropped at a request of this kind.
    pub drops_at: Option<i16>,
    pub dropped: usize,
    clients: Vec<TcpStream>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                state.lock().unwrap().clients.push(client.try_clone().unwrap());
                let (state, broker) = (state.clone(), state.lock().unwrap().broker.clone());
                thread::spawn(move || {
                    drop(serve(&client, &broker, &state));
                    drop(client.shutdown(Shutdown::Both));
                });
            }
        });
        relay
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn disconnect_all(&self) {
        for client in self.state().clients.drain(..) {
            drop(client.shutdown(Shutdown::Both));
        }
    }
}

fn serve(client: &TcpStream, broker: &str, state: &Mutex<State>) -> io::Result<()> {
    let broker = TcpStream::connect(broker)?;
    loop {
        // A request starts with its kind, its version, and the id that its response repeats.
        let request = read_frame(client)?;
        let (kind, id) = (i16::from_be_bytes([request[0], request[1]]), &request[4..8]);
        if state.lock().unwrap().drops_at == Some(kind) {
            state.lock().unwrap().dropped += 1;
            return Ok(());
        }
        let response = match kind {
            // The fields are an error code and a list of one mechanism.
            SASL_HANDSHAKE => [id, &[0, 0], &[0, 0, 0, 1], &[0, 5], b"PLAIN"].concat(),
            // The fields are an error code, its message, an empty challenge, and the session's lifetime.
            SASL_AUTHENTICATE => {
                let is_right = request.ends_with(state.lock().unwrap().password.as_bytes());
                let code = if is_right { 0 } else { SASL_AUTHENTICATION_FAILED };
                [id, &code.to_be_bytes(), &[0, 16], b"Invalid password", &[0; 4], &[0; 8]].concat()
            }
            _ => {
                write_frame(&broker, &request)?;
                read_frame(&broker)?
            }
        };
        write_frame(client, &response)?;
    }
}

fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame)
}

fn write_frame(mut stream: &TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
