//! A private line to a worker in the sandbox: one JSON value per line, apart from the worker's output.
//!
//! A guest can write to its worker's end, so what arrives is bounded and may be anything.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tinkerbox_sandbox::Descriptor;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

pub(crate) struct Channel {
    stream: Descriptor,
    received: Vec<u8>,
    /// How much of `received` is known to hold no newline.
    searched: usize,
}

impl Channel {
    /// The server's end, and the worker's.
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        Ok((Self::new(Descriptor::new(ours)?), theirs.into()))
    }

    pub(crate) fn new(stream: Descriptor) -> Self {
        Self { stream, received: Vec::new(), searched: 0 }
    }

    pub(crate) async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.stream.write_all(&line).await
    }

    /// Sends an empty line that carries a descriptor.
    pub(crate) async fn send_descriptor(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let send = |socket: BorrowedFd| {
            let (fds, mut space) = ([fd], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&fds));
            Ok(rustix::net::sendmsg(socket, &[IoSlice::new(b"\n")], &mut control, SendFlags::NOSIGNAL)?)
        };
        self.stream.write_with(send).await.map(drop)
    }

    /// The next message. The end of the stream is an error. Nothing is lost if this is cancelled.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.receive_until(b'\n').await?)?)
    }

    /// The bytes before the next `delimiter`.
    pub(crate) async fn receive_until(&mut self, delimiter: u8) -> io::Result<Vec<u8>> {
        loop {
            if let Some(at) = memchr::memchr(delimiter, &self.received[self.searched..]) {
                let rest = self.received.split_off(self.searched + at + 1);
                let mut message = std::mem::replace(&mut self.received, rest);
                message.pop();
                self.searched = 0;
                return Ok(message);
            }
            self.searched = self.received.len();
            if self.searched > MAX_MESSAGE_BYTES {
                return Err(io::Error::other("a worker's message is over 16 MiB"));
            }
            self.received.reserve(self.searched.clamp(1024, READ_BYTES));
            let received = &mut self.received;
            let read = |fd: BorrowedFd| Ok(rustix::io::read(fd, rustix::buffer::spare_capacity(received))?);
            if self.stream.read_with(read).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
