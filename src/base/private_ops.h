/* Extension calls between Dapple's own libraries. Other providers refuse them. */
#pragma once

enum {
	/* Tells an LMR where it lies in dapple_mem_alloc()'s file. Takes a pointer to a struct file_place. */
	SHARE_REGION_OP = 0x44415001,
	/* Asks an RMR for the LMR that has a key. Takes a DAT_LMR_CONTEXT and a pointer to the answer. */
	FIND_REGION_OP,
};
