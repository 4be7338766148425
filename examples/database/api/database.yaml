description: The PostgreSQL server that you ask for.
required: [version]
properties:
  size:
    description: A small server has 512 MiB of memory, and a large one 4 GiB.
    type: string
    enum: [small, large]
    default: small
  version:
    description: The major version of PostgreSQL.
    type: integer
    enum: [16, 17]
    x-kubernetes-validations:
    - rule: self == oldSelf
      message: another major version cannot read the data, so create a new database
