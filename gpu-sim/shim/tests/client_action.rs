//! The table of the client's signal actions. It is tested apart, since the library replaces C's
//! functions.

#[path = "../src/client_action.rs"]
mod client_action;

use std::thread;

use client_action::ClientAction;
use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL};

const PLAIN: (usize, i32) = (0x7fff_1234_5678, SA_RESTART);
const ONE_SHOT: (usize, i32) = (0x5555_0000_1000, SA_SIGINFO | SA_NODEFER | SA_RESETHAND);

fn action((handler, flags): (usize, i32)) -> libc::sigaction {
    libc::sigaction {
        sa_sigaction: handler,
        sa_flags: flags,
        ..ClientAction::new().get()
    }
}

fn parts(action: libc::sigaction) -> (usize, i32) {
    (action.sa_sigaction, action.sa_flags)
}

#[test]
fn a_signal_never_sees_one_handler_with_the_flags_of_another() {
    let slot = ClientAction::new();
    thread::scope(|scope| {
        let installer = scope.spawn(|| {
            for _ in 0..100_000 {
                slot.replace(&action(PLAIN));
                slot.replace(&action(ONE_SHOT));
            }
        });
        while !installer.is_finished() {
            let delivered = parts(slot.take_for_delivery());
            assert!(
                [PLAIN, ONE_SHOT, (SIG_DFL, 0)].contains(&delivered),
                "{delivered:x?}"
            );
        }
    });
}

#[test]
fn only_a_handler_with_sa_resethand_is_used_up() {
    let slot = ClientAction::new();
    slot.replace(&action(PLAIN));
    assert_eq!(parts(slot.take_for_delivery()), PLAIN);
    assert_eq!(parts(slot.replace(&action(ONE_SHOT))), PLAIN);
    assert_eq!(parts(slot.take_for_delivery()), ONE_SHOT);
    assert_eq!(parts(slot.take_for_delivery()), (SIG_DFL, 0));
}
