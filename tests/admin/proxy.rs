//! A proxy between the browser and a dashboard, which makes the server seem gone, hung or restarted.

use std::future::pending;
use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::TestServer;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Every connection is closed.
    Gone,
    /// Every connection stays open, and carries nothing.
    Hung,
    /// A request that starts with this text reaches the server, but its answer does not come back.
    LosesAnswerTo(&'static str),
}

#[derive(Clone)]
struct Route {
    address: String,
    fault: Fault,
}

pub struct Proxy {
    pub url: String,
    route: watch::Sender<Route>,
}

impl Proxy {
    pub async fn to(server: &TestServer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (route, routes) = watch::channel(Route { address: address_of(server), fault: Fault::None });
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, routes.clone()));
            }
        });
        Self { url, route }
    }

    pub fn set(&self, fault: Fault) {
        self.route.send_modify(|route| route.fault = fault);
    }

    /// Leads all later requests to another server.
    pub fn switch_to(&self, server: &TestServer) {
        self.route.send_modify(|route| route.address = address_of(server));
    }
}

fn address_of(server: &TestServer) -> String {
    server.url.trim_start_matches("http://").to_owned()
}

/// Carries one connection until the route changes. A connection that has hung never recovers, as after a lost machine.
async fn serve(mut client: TcpStream, mut routes: watch::Receiver<Route>) {
    let route = routes.borrow_and_update().clone();
    if !matches!(route.fault, Fault::Gone | Fault::Hung) {
        tokio::select! {
            _ = carry(&mut client, route) => return,
            _ = routes.changed() => {}
        }
    }
    let is_hung = routes.borrow().fault == Fault::Hung;
    if is_hung {
        pending::<()>().await;
    }
}

async fn carry(client: &mut TcpStream, route: Route) -> io::Result<()> {
    let mut server = TcpStream::connect(route.address).await?;
    let (mut request, mut answer) = (vec![0; 65_536], vec![0; 65_536]);
    let mut is_answer_lost = false;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let bytes = &request[..length?];
                if bytes.is_empty() {
                    return Ok(());
                }
                is_answer_lost |= matches!(route.fault, Fault::LosesAnswerTo(start) if bytes.starts_with(start.as_bytes()));
                server.write_all(bytes).await?;
            }
            length = server.read(&mut answer), if !is_answer_lost => match length? {
                0 => return Ok(()),
                length => client.write_all(&answer[..length]).await?,
            },
        }
    }
}
