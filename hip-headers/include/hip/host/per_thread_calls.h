// The twins that per_thread_names.h chooses can also be called by their own names.
#pragma once

#include "graphs.h"
#include "images.h"
#include "kernels.h"
#include "memory.h"
#include "streams.h"

#define __COXA_TWIN(name) __typeof__(name) name##_spt

__COXA_BEGIN_C

__COXA_TWIN(hipEventRecord);
__COXA_TWIN(hipGraphLaunch);
__COXA_TWIN(hipLaunchCooperativeKernel);
__COXA_TWIN(hipLaunchHostFunc);
__COXA_TWIN(hipLaunchKernel);
__COXA_TWIN(hipMemcpy);
__COXA_TWIN(hipMemcpy2D);
__COXA_TWIN(hipMemcpy2DAsync);
__COXA_TWIN(hipMemcpy2DFromArray);
__COXA_TWIN(hipMemcpy2DFromArrayAsync);
__COXA_TWIN(hipMemcpy2DToArray);
__COXA_TWIN(hipMemcpy2DToArrayAsync);
__COXA_TWIN(hipMemcpy3D);
__COXA_TWIN(hipMemcpy3DAsync);
__COXA_TWIN(hipMemcpyAsync);
__COXA_TWIN(hipMemcpyFromArray);
__COXA_TWIN(hipMemcpyFromSymbol);
__COXA_TWIN(hipMemcpyFromSymbolAsync);
__COXA_TWIN(hipMemcpyToSymbol);
__COXA_TWIN(hipMemcpyToSymbolAsync);
__COXA_TWIN(hipMemset);
__COXA_TWIN(hipMemset2D);
__COXA_TWIN(hipMemset2DAsync);
__COXA_TWIN(hipMemset3D);
__COXA_TWIN(hipMemset3DAsync);
__COXA_TWIN(hipMemsetAsync);
__COXA_TWIN(hipStreamAddCallback);
__COXA_TWIN(hipStreamBeginCapture);
__COXA_TWIN(hipStreamEndCapture);
__COXA_TWIN(hipStreamGetCaptureInfo);
__COXA_TWIN(hipStreamGetCaptureInfo_v2);
__COXA_TWIN(hipStreamGetFlags);
__COXA_TWIN(hipStreamGetPriority);
__COXA_TWIN(hipStreamIsCapturing);
__COXA_TWIN(hipStreamQuery);
__COXA_TWIN(hipStreamSynchronize);
__COXA_TWIN(hipStreamWaitEvent);

__COXA_END_C
