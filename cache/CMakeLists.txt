add_library(cache STATIC admin.c change.c db.c directory.c evict.c fault.c frame.c freshness.c
            intents.c recover.c reports.c scan.c selection.c store.c tables.c tags.c writer.c)
target_link_libraries(cache PUBLIC base PkgConfig::LMDB PkgConfig::SODIUM PkgConfig::XXHASH
                      Threads::Threads)
