//! A server's reply as the client gets it: uncompressed, with no token and no cookie.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{self, HeaderValue};

use super::Body;
use super::scrub::{Masks, Scrubber};
use crate::http::strip_hop_headers;

/// Compressed data can grow a thousandfold, so no more than this is unpacked at a time.
const PACKED_PIECE: usize = 8 << 10;

enum Decoder {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

struct Scrubbed {
    body: Incoming,
    decoder: Option<Decoder>,
    packed: Bytes,
    /// `None` once the body has ended.
    scrubber: Option<Scrubber>,
}

pub fn scrubbed(response: Response<Incoming>, masks: Arc<Masks>) -> Result<Response<Body>> {
    let (mut head, body) = response.into_parts();
    let codings = |name| {
        head.headers
            .get_all(name)
            .iter()
            .map(|it| it.as_bytes().to_ascii_lowercase())
            .collect::<Vec<_>>()
            .join(&b',')
    };
    ensure!(
        matches!(&*codings(header::TRANSFER_ENCODING), b"" | b"chunked"),
        "its reply is encoded in a way that cannot be searched for the token"
    );
    let decoder = match &*codings(header::CONTENT_ENCODING) {
        _ if body.is_end_stream() => None,
        b"" | b"identity" => None,
        b"gzip" | b"x-gzip" => Some(Decoder::Gzip(MultiGzDecoder::new(Vec::new()))),
        b"deflate" => Some(Decoder::Deflate(ZlibDecoder::new(Vec::new()))),
        _ => bail!("its reply is compressed in a way that cannot be searched for the token"),
    };
    strip_hop_headers(&mut head.headers);
    let unpacked = [header::CONTENT_ENCODING, header::CONTENT_LENGTH]
        .into_iter()
        .filter(|_| decoder.is_some());
    // A cookie can be a login of its own.
    for name in unpacked.chain([header::SET_COOKIE, header::ALT_SVC, header::TRAILER]) {
        head.headers.remove(name);
    }
    // A new one, since the server's own reason and its spelling of names could hold the token too.
    let mut reply = Response::builder().status(head.status);
    for (name, value) in &head.headers {
        reply = reply.header(
            name,
            HeaderValue::from_maybe_shared(masks.apply(value.as_bytes().to_vec().into()))?,
        );
    }
    let scrubber = (!body.is_end_stream()).then(|| Scrubber::new(masks));
    Ok(reply.body(Scrubbed { body, decoder, packed: Bytes::new(), scrubber }.boxed_unsync())?)
}

impl Decoder {
    /// An empty piece is the end.
    fn unpack(&mut self, piece: &[u8]) -> io::Result<Bytes> {
        let unpacked = match self {
            Self::Gzip(it) if piece.is_empty() => it.try_finish().map(|()| it.get_mut()),
            Self::Gzip(it) => it.write_all(piece).and_then(|()| it.flush()).map(|()| it.get_mut()),
            Self::Deflate(it) if piece.is_empty() => it.try_finish().map(|()| it.get_mut()),
            Self::Deflate(it) => {
                it.write_all(piece).and_then(|()| it.flush()).map(|()| it.get_mut())
            }
        };
        Ok(std::mem::take(unpacked?).into())
    }
}

impl hyper::body::Body for Scrubbed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { body, decoder, packed, scrubber: remaining } = &mut *self;
        while let Some(scrubber) = remaining {
            let clean = match decoder {
                Some(decoder) if !packed.is_empty() => {
                    scrubber.push(decoder.unpack(&packed.split_to(packed.len().min(PACKED_PIECE)))?)
                }
                _ => match ready!(Pin::new(&mut *body).poll_frame(context))
                    .transpose()
                    .map_err(io::Error::other)?
                {
                    // Trailers are dropped.
                    Some(frame) if decoder.is_none() => {
                        scrubber.push(frame.into_data().unwrap_or_default())
                    }
                    Some(frame) => {
                        *packed = frame.into_data().unwrap_or_default();
                        continue;
                    }
                    None => {
                        let last = decoder
                            .as_mut()
                            .map(|it| it.unpack(&[]))
                            .transpose()?
                            .unwrap_or_default();
                        let last = [scrubber.push(last), scrubber.finish()].concat().into();
                        *remaining = None;
                        last
                    }
                },
            };
            if !clean.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(clean))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.scrubber.is_none()
    }
}
