image: postgres:17
password: ""
