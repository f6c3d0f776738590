// A cross build has no CUDA runtime to link. The tests call these only on a GPU.
#include <cuda_runtime_api.h>

cudaError_t cudaMalloc(void**, size_t) { return cudaErrorNoDevice; }
cudaError_t cudaFree(void*) { return cudaErrorNoDevice; }
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t) { return cudaErrorNoDevice; }
cudaError_t cudaStreamCreate(cudaStream_t*) { return cudaErrorNoDevice; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaErrorNoDevice; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaErrorNoDevice; }
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) { return cudaErrorNoDevice; }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*) { return cudaErrorNoDevice; }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t*, cudaGraph_t, unsigned long long) { return cudaErrorNoDevice; }
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { return cudaErrorNoDevice; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return cudaErrorNoDevice; }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return cudaErrorNoDevice; }
