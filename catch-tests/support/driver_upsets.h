// Upsets that the real driver causes on request, through debugfs.
#pragma once

#include <cstddef>

enum class Upset { evict_vram, evict_gtt, compact_host_memory, hang_scheduler, reset };

// Whether this is a guest of scripts/real-driver. No other machine's driver is ever upset.
bool is_in_guest();
void skip_unless_in_guest();

// The bytes of the first GPU's VRAM that the driver counts as used, by all processes.
size_t vram_in_use();

// Upsets the GPU with this index in the driver, and returns once the driver has done it.
// It makes no HIP call and no assertion, so any thread may use it. It throws if the driver refuses.
void upset_driver(Upset upset, int gpu = 0);
