#include "support/driver_upsets.h"

#include <fstream>

#include "support/gpu.h"

namespace {

std::string read_line(const std::string& path) {
  std::string line;
  if (!std::getline(std::ifstream(path), line)) throw std::runtime_error("cannot read " + path);
  return line;
}

void write_line(const std::string& path, const std::string& line) {
  if (!(std::ofstream(path) << line << std::endl)) throw std::runtime_error("cannot write " + path);
}

}  // namespace

bool is_in_guest() { return getenv("COXA_TEST_GUEST") != nullptr; }

void upset_driver(Upset upset, int gpu) {
  if (!is_in_guest()) throw std::logic_error("only a guest's driver may be upset");
  // Reading one of these files is the request.
  std::string debugfs = "/sys/kernel/debug/dri/" + std::to_string(gpu);
  std::string topology = "/sys/class/kfd/kfd/topology/nodes/" + std::to_string(1 + gpu);
  switch (upset) {
    case Upset::evict_vram: read_line(debugfs + "/amdgpu_evict_vram"); break;
    case Upset::evict_gtt: read_line(debugfs + "/amdgpu_evict_gtt"); break;
    case Upset::reset: read_line(debugfs + "/amdgpu_gpu_recover"); break;
    case Upset::compact_host_memory: write_line("/proc/sys/vm/compact_memory", "1"); break;
    case Upset::hang_scheduler:
      write_line("/sys/kernel/debug/kfd/hang_hws", read_line(topology + "/gpu_id"));
      break;
  }
}

void skip_unless_in_guest() {
  if (!is_in_guest()) skip("a guest of scripts/real-driver");
}

size_t vram_in_use() { return std::stoull(read_line("/sys/class/drm/renderD128/device/mem_info_vram_used")); }
