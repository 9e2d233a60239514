// Markers for a profiler that HIP no longer has. They do nothing, as in AMD's headers.
#pragma once

#define HIP_SCOPED_MARKER(name, group)
#define HIP_BEGIN_MARKER(name, group)
#define HIP_END_MARKER()
