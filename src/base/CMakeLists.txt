add_library(base STATIC log.c settings.c)
set_target_properties(base PROPERTIES C_VISIBILITY_PRESET hidden)
