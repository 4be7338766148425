//! A company's proxy, on loopback. It speaks HTTP's CONNECT and SOCKS5, and leads to one port whatever it is asked for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const SOCKS_VERSION: u8 = 5;
const SOCKS_PASSWORD_METHOD: u8 = 2;

pub struct ForwardProxy {
    pub port: u16,
    last_use: Arc<Mutex<Option<String>>>,
}

impl ForwardProxy {
    pub fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), last_use: Arc::default() };
        let last_use = proxy.last_use.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let last_use = last_use.clone();
                // An error is one side hanging up.
                thread::spawn(move || serve(client, server_port, &last_use).ok());
            }
        });
        proxy
    }

    /// How the proxy was used since the last call: `direct` if it was not, or else such as `socks user:password`.
    pub fn take_use(&self) -> String {
        self.last_use.lock().unwrap().take().unwrap_or("direct".into())
    }
}

fn serve(mut client: TcpStream, server_port: u16, last_use: &Mutex<Option<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let used = if reader.fill_buf()?.first() == Some(&SOCKS_VERSION) {
        format!("socks {}", accept_socks(&mut reader, &mut client)?)
    } else {
        format!("connect {}", accept_connect(&mut reader, &mut client)?)
    };
    *last_use.lock().unwrap() = Some(used.trim().into());

    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
    let mut replies = server.try_clone()?;
    thread::spawn(move || io::copy(&mut replies, &mut client).ok());
    io::copy(&mut reader, &mut server)?;
    server.shutdown(Shutdown::Both)
}

/// Returns the client's login.
fn accept_connect(reader: &mut impl BufRead, client: &mut TcpStream) -> io::Result<String> {
    let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let login = head.iter().find_map(|line| line.split_once(": Basic ")).map_or("", |(_, login)| login);
    Ok(String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap())
}

/// Returns the client's login. The messages are those of RFC 1928 and RFC 1929, for a server with an IPv4 address.
fn accept_socks(reader: &mut impl Read, client: &mut TcpStream) -> io::Result<String> {
    let mut login = String::new();
    reader.read_exact(&mut [0])?;
    if read_counted(reader)?.contains(&SOCKS_PASSWORD_METHOD) {
        client.write_all(&[SOCKS_VERSION, SOCKS_PASSWORD_METHOD])?;
        reader.read_exact(&mut [0])?;
        login = String::from_utf8([read_counted(reader)?, read_counted(reader)?].join(&b':')).unwrap();
        client.write_all(&[1, 0])?;
    } else {
        client.write_all(&[SOCKS_VERSION, 0])?;
    }
    reader.read_exact(&mut [0; 10])?;
    client.write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(login)
}

/// Reads a length of one byte, and then that many bytes.
fn read_counted(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0];
    reader.read_exact(&mut length)?;
    let mut bytes = vec![0; length[0].into()];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}
