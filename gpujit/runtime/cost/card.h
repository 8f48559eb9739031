/* The cost model's constants for the card that is in use. */
#ifndef GPURT_CARD_H
#define GPURT_CARD_H

#include "core/costs.h"
#include "device/device.h"

/* Scales the defaults by the card's rates. Constants from the user's file stay as they are, and so
 * do those for which the driver or the system gives no rate. */
Costs gpurt_costsOf(const Device *device);

/* In bytes a nanosecond, the PCI Express link of the device with this folder in sysfs, or 0. */
double gpurt_linkRate(const char *folder);

#endif
