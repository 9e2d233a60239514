// HIP's host API, for C and C++, with the ABI of libamdhip64.so.6. It needs no HIP compiler.
#pragma once

#include <string.h>

#include "hip_common.h"
#include "hip_vector_types.h"

// This one renames functions, so it comes before their declarations.
#include "host/per_thread_names.h"

#include "host/contexts.h"
#include "host/copies.h"
#include "host/devices.h"
#include "host/driver_textures.h"
#include "host/errors.h"
#include "host/foreign_images.h"
#include "host/graph_nodes.h"
#include "host/graphs.h"
#include "host/images.h"
#include "host/interop.h"
#include "host/ipc.h"
#include "host/kernels.h"
#include "host/memory.h"
#include "host/per_thread_calls.h"
#include "host/pools.h"
#include "host/streams.h"
#include "host/texture_references.h"
#include "host/virtual_memory.h"

#ifdef __cplusplus
#include "host/overloads.h"
#include "host/texture_overloads.h"
#endif
