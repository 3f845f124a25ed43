/* Records by handle. Few are alive at once, so a list will do. */
#include "layer.h"

#include <pthread.h>

struct entry {
    const void *key;
    void *record;
    struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void remember(registry *records, const void *key, void *record)
{
    struct entry *entry = malloc(sizeof *entry);
    pthread_mutex_lock(&lock);
    *entry = (struct entry){key, record, *records};
    *records = entry;
    pthread_mutex_unlock(&lock);
}

static void *look_up(registry *link, const void *key, bool remove)
{
    pthread_mutex_lock(&lock);
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    struct entry *entry = *link;
    void *record = entry ? entry->record : NULL;
    if (entry && remove) {
        *link = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&lock);
    return record;
}

void *recall(registry *records, const void *key) { return look_up(records, key, false); }
void *forget(registry *records, const void *key) { return look_up(records, key, true); }
