---
# ansible-playbook awx/setup.yml -e awx_project_url=... -e awx_image=... -e '{awx_credentials: [production]}'
# Needs the awx.awx collection, which logs in with CONTROLLER_HOST and its other variables. See docs/awx.md.
- name: Create the job templates, the schedule and the workflow in AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - definitions.yml
  module_defaults:
    awx.awx.execution_environment: &in_organization
      organization: "{{ awx_organization }}"
    awx.awx.project: *in_organization
    awx.awx.inventory: *in_organization
    awx.awx.job_template: *in_organization
    awx.awx.schedule: *in_organization
    awx.awx.workflow_job_template: *in_organization
    awx.awx.workflow_job_template_node: *in_organization
  tasks:
    - name: Check the settings
      ansible.builtin.assert:
        that: [awx_project_url is defined, awx_image is defined]
        fail_msg: Set awx_project_url to this repository's URL, and awx_image to the image that you built.
        quiet: true

    - name: Register the execution environment
      awx.awx.execution_environment:
        name: lifeboat
        image: "{{ awx_image }}"

    - name: Create the project
      awx.awx.project:
        name: lifeboat
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_branch: "{{ awx_project_branch | default(omit) }}"
        credential: "{{ awx_project_credential | default(omit) }}"
        default_environment: lifeboat

    - name: Create the inventory
      awx.awx.inventory:
        name: "{{ awx_inventory }}"

    - name: Create the job templates
      awx.awx.job_template:
        name: "{{ awx_prefix }} {{ item.name }}"
        description: "{{ item.description }}"
        project: lifeboat
        playbook: playbooks/{{ item.playbook }}.yml
        inventory: "{{ awx_inventory }}"
        credentials: "{{ awx_credentials }}"
        job_type: "{{ item.job_type | default('run') }}"
        ask_job_type_on_launch: "{{ 'survey' in item }}"
        diff_mode: "{{ item.job_type | default('run') == 'check' }}"
        extra_vars: "{{ awx_extra_vars | combine(item.extra_vars | default({})) }}"
        survey_enabled: "{{ 'survey' in item }}"
        survey_spec: >-
          {{ {'name': '', 'description': '', 'spec': item.survey | map('extract', awx_questions) | list}
             if 'survey' in item else omit }}
      loop: "{{ awx_job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Schedule the diagnosis
      awx.awx.schedule:
        name: "{{ awx_prefix }} watch"
        unified_job_template: "{{ awx_prefix }} watch"
        rrule: "{{ awx_schedule }}"

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ awx_prefix }} recover with approval"
        description: Diagnose, plan, wait for approval, then carry out that plan and no other.
        survey_enabled: true
        survey_spec:
          name: ""
          description: ""
          spec: "{{ awx_recover_survey | map('extract', awx_questions) | list }}"

    - name: Create its steps, the last one first, since each names the next
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ awx_prefix }} recover with approval"
        identifier: "{{ item.identifier }}"
        unified_job_template: "{{ awx_prefix ~ ' ' ~ item.template if 'template' in item else omit }}"
        lookup_organization: "{{ awx_organization }}"
        approval_node: "{{ item.approval | default(omit) }}"
        success_nodes: "{{ item.then | default(omit) }}"
      loop: "{{ awx_workflow | reverse | list }}"
      loop_control:
        label: "{{ item.identifier }}"
