"""Every figure and every way to group, each declared once.

Flags, URL parameters, tiles, tables, the report and docs/reference.md all come from these lists.
"""

from clusteruse.fields.dimensions import DIMENSIONS as DIMENSIONS
from clusteruse.fields.dimensions import FILTERS as FILTERS
from clusteruse.fields.dimensions import GROUPINGS as GROUPINGS
from clusteruse.fields.dimensions import INTERNAL as INTERNAL
from clusteruse.fields.dimensions import dimension_of as dimension_of
from clusteruse.fields.dimensions import dimensions_of as dimensions_of
from clusteruse.fields.dimensions import own_dimensions as own_dimensions
from clusteruse.fields.jobs import JOB_METRICS as JOB_METRICS
from clusteruse.fields.jobs import LOST_STATES as LOST_STATES
from clusteruse.fields.jobs import MEASURES as MEASURES
from clusteruse.fields.jobs import METRICS as METRICS
from clusteruse.fields.jobs import RECORD_METRICS as RECORD_METRICS
from clusteruse.fields.jobs import UTILIZATION as UTILIZATION
from clusteruse.fields.jobs import WAIT_METRICS as WAIT_METRICS
from clusteruse.fields.jobs import job_metrics as job_metrics
from clusteruse.fields.model import Dimension as Dimension
from clusteruse.fields.model import Field as Field
from clusteruse.fields.model import Metric as Metric
from clusteruse.fields.model import Unit as Unit
from clusteruse.fields.usage import CAPACITY_METRICS as CAPACITY_METRICS
from clusteruse.fields.usage import LENGTH as LENGTH
from clusteruse.fields.usage import OUTAGES as OUTAGES
from clusteruse.fields.usage import OVER as OVER
from clusteruse.fields.usage import PARTS as PARTS
from clusteruse.fields.usage import PERCENT_KEYS as PERCENT_KEYS
from clusteruse.fields.usage import USAGE_METRICS as USAGE_METRICS
from clusteruse.fields.usage import core_hours as core_hours
from clusteruse.fields.usage import key_label as key_label
from clusteruse.fields.usage import share_of_window as share_of_window
from clusteruse.fields.usage import time_mean as time_mean
