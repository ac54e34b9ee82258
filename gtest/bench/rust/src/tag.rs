//! Tagged messages. Each one in flight has a buffer of its own, where the C benchmark lets
//! untouched ones share; so for large messages only the touched figures compare.

use std::mem::take;

use rucx::{Operation, Received, Receiving, Sending};

use crate::side::Side;
use crate::{Result, payload};

pub const WINDOW: usize = 32;
const DATA_TAG: u64 = 1;
const ACK_TAG: u64 = 2;

type Message = Box<[u8]>;

pub struct Traffic<'s> {
    side: &'s Side,
    touch: bool,
    /// One of each for each slot of the window. A buffer in flight leaves an empty one.
    outbox: Vec<Message>,
    inbox: Vec<Message>,
    sent: u64,
    received: u64,
}

impl<'s> Traffic<'s> {
    pub fn new(side: &'s Side, size: usize, window: usize, touch: bool) -> Self {
        let inbox = vec![Message::from(vec![0; size]); window];
        let mut outbox = inbox.clone();
        outbox.iter_mut().for_each(|message| payload::write(message, 0));
        Self { side, touch, outbox, inbox, sent: 0, received: 0 }
    }

    /// Untouched messages all carry number 0.
    #[inline(always)]
    fn post_send(&mut self, mut message: Message) -> Operation<Sending<Message>> {
        if self.touch {
            self.sent += 1;
            payload::write(&mut message, self.sent);
        }
        self.side.endpoint.tag_send(DATA_TAG, message)
    }

    #[inline(always)]
    fn post_receive(&self, buffer: Message) -> Operation<Receiving<Message>> {
        self.side.worker.tag_receive(DATA_TAG, buffer)
    }

    #[inline(always)]
    fn consume(&mut self, Received { buffer, .. }: Received<Message>) -> Result<Message> {
        self.received += 1;
        if self.touch {
            payload::verify(&buffer, self.received)?;
        }
        Ok(buffer)
    }

    /// Checks untouched messages off the clock, and wipes them so that the next check can fail too.
    pub fn verify_batch(&mut self) -> Result {
        if !self.touch && take(&mut self.received) > 0 {
            for message in &mut self.inbox {
                payload::verify(message, 0)?;
                message.fill(0);
            }
        }
        Ok(())
    }

    pub fn ping_pong(&mut self, rounds: u64) -> Result {
        let (mut ball, mut catcher) = (take(&mut self.outbox[0]), take(&mut self.inbox[0]));
        let serves = self.side.is_first();
        for _ in 0..rounds {
            if serves {
                ball = self.post_send(ball).wait()?;
            }
            catcher = self.consume(self.post_receive(catcher).wait()?)?;
            if !serves {
                ball = self.post_send(ball).wait()?;
            }
        }
        (self.outbox[0], self.inbox[0]) = (ball, catcher);
        Ok(())
    }

    pub fn stream(&mut self, rounds: u64) -> Result {
        if self.side.is_first() { self.send_windows(rounds) } else { self.receive_windows(rounds) }
    }

    fn send_windows(&mut self, rounds: u64) -> Result {
        let (mut messages, mut sends) = (take(&mut self.outbox), Vec::with_capacity(WINDOW));
        for _ in 0..rounds {
            sends.extend(messages.drain(..).map(|message| self.post_send(message)));
            let ack = self.side.worker.tag_receive(ACK_TAG, Message::default());
            for send in sends.drain(..) {
                messages.push(send.wait()?);
            }
            ack.wait()?;
        }
        self.outbox = messages;
        Ok(())
    }

    fn receive_windows(&mut self, rounds: u64) -> Result {
        let buffers = take(&mut self.inbox).into_iter();
        let mut receives = Vec::from_iter(buffers.map(|buffer| Some(self.post_receive(buffer))));
        for rounds_left in (0..rounds).rev() {
            for slot in &mut receives {
                let buffer = self.consume(slot.take().expect("it was posted").wait()?)?;
                if rounds_left > 0 {
                    *slot = Some(self.post_receive(buffer));
                } else {
                    self.inbox.push(buffer);
                }
            }
            self.side.endpoint.tag_send(ACK_TAG, &[]).wait()?;
        }
        Ok(())
    }
}
