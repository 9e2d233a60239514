//! Foreseeing that a launch will be awaited by itself.
//!
//! Many programs synchronise after every kernel. Such a kernel can complete the signal itself, which
//! saves a barrier packet and a doorbell. A wrong guess costs one write-back of the L2.

/// So many lone launches in a row are taken for a habit.
const HABIT: u8 = 3;

/// How a channel's launches and marks have alternated.
#[derive(Clone, Copy, Default)]
pub struct Rhythm {
    launches_since_mark: u32,
    /// How many marks in a row had just one launch before them.
    lone_launches: u8,
}

impl Rhythm {
    /// Whether the next launch will probably be followed by a mark.
    #[inline(always)]
    pub fn expects_mark(self) -> bool {
        self.launches_since_mark == 0 && self.lone_launches == HABIT
    }

    #[inline(always)]
    pub fn note_launch(&mut self) {
        self.launches_since_mark = self.launches_since_mark.wrapping_add(1);
    }

    pub fn after_mark(self) -> Self {
        let lone_launches = match self.launches_since_mark {
            0 => self.lone_launches,
            1 => HABIT.min(self.lone_launches + 1),
            _ => 0,
        };
        Self {
            launches_since_mark: 0,
            lone_launches,
        }
    }
}
