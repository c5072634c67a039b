#pragma once

int cuda_runtime_version();
// a * x + y, on the GPU. It throws where there is none.
float saxpy(float a, float x, float y);
