#!/usr/bin/env bash
set -euo pipefail
cd "$1"
echo '<ListBucketResult><KeyCount>1</KeyCount><IsTruncated>true</IsTruncated><EncodingType>url</EncodingType>
<NextContinuationToken>t</NextContinuationToken><Contents><Key>a+%41</Key><ETag>"e"</ETag><Size>1</Size></Contents>
</ListBucketResult>' >listing
printf '[{"type":"file","path":"a","size":1,"oid":"%040d","lfs":{"oid":"%064d","size":1}}]' 0 0 >tree
printf '[profile a]\nregion = x\ns3 =\n  addressing_style = "path"\n' >profile
printf 'Repr-Digest: sha-256=:%043d=:' 0 >digest
printf 'x-goog-hash: crc32c=4waSgw==, md5=x' >crc
printf 'x-oss-hash-crc64ecma: 12' >crc64
seq 100 | gzip >packed
printf '2026-01-31T12:00:00.5+01:00' >expiry
printf '%s' "\$Id\$ \$Id: old \$" >keywords
echo '{"kind": "storage#objects", "items": [{"name": "a", "size": "1", "generation": "2", "crc32c": "AAAAAA=="}]}' >"$1/gcs"
echo '<EnumerationResults><Blobs><Blob><Name Encoded="true">a%20</Name><Properties><Etag>0x1</Etag><Content-MD5>a</Content-MD5>
<Content-Length>0</Content-Length></Properties><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob></Blobs>
<NextMarker>b</NextMarker></EnumerationResults>' >"$1/azure"
