# The libraries under test, and those that they are built on.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - amqp=5.3.1
  - asgiref=3.11.1
  - billiard=4.3.1
  - celery=5.6.3
  - click=8.5.0
  - click-didyoumean=0.3.1
  - click-plugins=1.1.1.2
  - click-repl=0.3.0
  - django=6.0.3
  - kombu=5.6.2
  - python-dateutil=2.9.0.post0
  - redis-py=7.4.0
  - rq=2.4.1
  - sqlparse=0.5.5
  - tzlocal=5.4.4
  - vine=5.1.0
