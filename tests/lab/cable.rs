//! A relay on loopback between a station and the broker, which a test can cut.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

pub struct Cable {
    pub port: u16,
    /// Nothing while the cable is pulled.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Cable {
    pub fn to(broker_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        cable.plug_in();
        let connections = cable.connections.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Some(open) = connections.lock().unwrap().as_mut()
                    && let Ok(far) = TcpStream::connect(("127.0.0.1", broker_port))
                {
                    for ends in [[&near, &far], [&far, &near]] {
                        let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                        thread::spawn(move || io::copy(&mut from, &mut to));
                    }
                    open.extend([near, far]);
                }
            }
        });
        cable
    }

    pub fn pull(&self) {
        for connection in self.connections.lock().unwrap().take().into_iter().flatten() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub fn plug_in(&self) {
        self.connections.lock().unwrap().get_or_insert_default();
    }
}
