# The text of the page.
greeting: Hello
# The number of Pods.
replicas: 1
image: nginx:1.28
