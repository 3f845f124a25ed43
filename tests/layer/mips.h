/* What the two parts of the mip emulation share. */
#pragma once

#include "layer.h"

/* The real image of each level of a mipmapped image, or NULL for any other object. */
const cl_mem *get_mip_levels(cl_mem image, cl_uint *level_count);

stage install_mips_kernels;
