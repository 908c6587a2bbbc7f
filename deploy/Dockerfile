# docker build -f deploy/Dockerfile .
#
# To use binaries that are built already, put them in DIR/bin and add
# --build-context files=DIR. Nothing is then downloaded.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION=$VERSION BIN=/out/bin \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt

FROM scratch AS files
COPY --from=build /out /

# There is no Postgres in the image, so serve needs --database-url.
FROM scratch
COPY --from=files / /
# A new volume takes its owner from the directory that it is mounted on.
COPY --chown=65534:65534 deploy/volume/ /data/
COPY --chown=65534:65534 deploy/volume/ /shared/
ENV PATH=/bin GPUSWEEP_DATA_DIR=/data
USER 65534:65534
ENTRYPOINT ["orchestrator"]
CMD ["serve"]
