clusters: []
values: {}
