//! Flags that a test cannot follow, or that do nothing in it.

use anyhow::{Result, ensure};
use rucx::MemoryType;

use super::{Layout, Run, StreamMode, WaitMode};
use crate::catalog::{Action, Pattern};

impl Run {
    /// Refuses what no transport could do.
    pub fn check(&self) -> Result<()> {
        let (name, action, size) = (self.test.name, self.test.action, self.size());
        ensure!(
            self.accelerator.is_none() && !self.threads.has_blocks,
            "rucx cannot start operations from a GPU's kernel (-a, -T THREADS:BLOCKS); \
             -m cuda measures a GPU's memory"
        );
        ensure!(!action.is_atomic() || matches!(size, 4 | 8), "{name} needs -s 4 or -s 8");
        ensure!(size > 0 || !self.needs_a_byte(), "{name} needs a size of at least 1 (-s)");
        let longest = self.sizes.parts.iter().max().copied().unwrap_or_default();
        ensure!(
            self.stride == 0 || self.stride >= longest,
            "a part of {longest} bytes (-s) is longer than the stride of {} (-i)",
            self.stride
        );
        if self.is_ucp() {
            return Ok(());
        }
        let layout = self.layouts().send;
        ensure!(
            self.transport.is_some(),
            "{name} needs a transport (-x); `ucx_info -d` lists them"
        );
        ensure!(!action.is_atomic() || layout == Layout::Short, "{name} has only -D short");
        if action != Action::Am {
            ensure!(layout != Layout::ShortIov, "only active messages have -D shortiov");
            return Ok(());
        }
        ensure!(self.memories.on_device().is_none(), "{name} sends only host memory (-m)");
        let header = match layout {
            Layout::Short => size_of::<u64>(),
            Layout::Zcopy => self.header(),
            _ => 0,
        };
        ensure!(size >= header, "{size} bytes (-s) cannot hold the header of {header}");
        Ok(())
    }

    fn needs_a_byte(&self) -> bool {
        let is_awaited = self.test.action == Action::Put && self.test.pattern == Pattern::PingPong;
        is_awaited || self.test.action == Action::Stream
    }

    /// Says of each flag that was given in vain why it has no effect.
    pub fn notes(&self) -> Vec<String> {
        const TO_CHOOSE: &str = "it is for UCT tests; here UCX_TLS and UCX_NET_DEVICES choose";
        const UCP: &str = "it is for UCP tests";
        const AM: &str = "it is for active messages";
        const KERNELS: &str = "it is for operations that a GPU's kernel starts";
        let (action, is_ucp, layouts) = (self.test.action, self.is_ucp(), self.layouts());
        let (is_am, is_tag) =
            (action == Action::Am, matches!(action, Action::Tag | Action::TagSync));
        let is_ping_pong = self.test.pattern == Pattern::PingPong;
        let other_layout = self.layouts.is_some_and(|given| given.send != layouts.send);
        let has_parts = layouts.send.has_parts() || layouts.receive.has_parts();
        let takes_stream =
            action == Action::Stream && self.stream_mode == Some(StreamMode::RecvData);
        let sleeps_in_vain = self.wait_mode == Some(WaitMode::Sleep) && !self.sleeps();
        let [sends_device, receives_device] =
            [self.memories.send, self.memories.receive].map(|memory| memory != MemoryType::Host);
        #[rustfmt::skip]
        let idle = [
            ("-x", is_ucp && self.transport.is_some(), TO_CHOOSE),
            ("-d", is_ucp && self.device.is_some(), TO_CHOOSE),
            ("-W", self.credit.is_some() && (is_ucp || !is_am || is_ping_pong), "it is for am_bw"),
            ("-D", other_layout, "it names a layout of the other layer"),
            ("-D", action.is_atomic() && has_parts, "it is not for atomics"),
            ("-D", action.is_one_sided() && layouts.receive == Layout::Iov, "the target's memory is contiguous"),
            ("-i", self.stride > 0 && !has_parts, "it is for -D iov, shortiov and zcopy"),
            ("-O", self.outstanding > 1 && is_ping_pong, "a ping-pong has one message in flight"),
            ("-H", self.header.is_some() && !is_am, AM),
            ("-H", self.header.is_some() && is_am && !is_ucp && layouts.send != Layout::Zcopy, "it is for -D zcopy"),
            ("-y", self.copy_out && !is_am, AM),
            ("-o", self.unattended && !action.is_one_sided(), "it is for puts, gets and atomics"),
            ("-C", self.wildcard && !is_tag, "it is for tagged messages"),
            ("-U", self.unexpected && !is_tag, "it is for tagged messages"),
            ("-r", self.stream_mode.is_some() && action != Action::Stream, "it is for streams"),
            ("-m", sends_device && action.is_atomic(), "an operand is always in host memory"),
            ("-m", receives_device && takes_stream, "-r recv_data leaves the bytes in host memory"),
            ("-T", !is_ucp && self.threads.count > 1, UCP),
            ("-M", !is_ucp && self.thread_mode.is_some(), UCP),
            ("-I", !is_ucp && self.wakeup, UCP),
            ("-e", !is_ucp && self.error_handler, UCP),
            ("-E", !is_ucp && sleeps_in_vain, UCP),
            ("-E", is_ucp && sleeps_in_vain, "a put wakes nobody"),
            ("-z", self.preregistered, "rucx finds registrations in its cache"),
            ("-B", self.lazy, "rucx registers memory at once"),
            ("-A", self.background.is_some(), "rucx has one background thread"),
            ("-L", self.kernel_level.is_some(), KERNELS),
            ("-F", self.kernel_window.is_some(), KERNELS),
            ("-Y", self.kernel_channels.is_some(), KERNELS),
        ];
        let name = self.test.name;
        let idle = idle.into_iter().filter(|(_, is_idle, _)| *is_idle);
        idle.map(|(flag, _, why)| format!("{flag} has no effect on {name}: {why}")).collect()
    }
}
