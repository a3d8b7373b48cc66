# From the repository's root:
#   docker build -f docker/Dockerfile -t heldonce .
#   docker run --rm --user "$(id -u)" -v "$PWD:/study" heldonce evaluate churn.yaml
FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir -c /source/requirements.lock /source && rm -r /source

RUN useradd --create-home heldonce && install -d -o heldonce /study
USER heldonce
# Writable by whichever user the container is run as.
ENV HOME=/tmp
WORKDIR /study
ENTRYPOINT ["heldonce"]
